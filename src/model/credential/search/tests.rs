use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::prelude::*;

use super::*;
use crate::model::fixture::{certificate, seeded};

fn saved(file: impl AsRef<[u8]>) -> Search {
    let mut search = Search::default();
    search.add_saved(0, file.as_ref()).unwrap();
    search
}

fn each_sign(value: &str, escape: impl Fn(char) -> String) -> String {
    value.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_string() } else { escape(c) }).collect()
}

fn stored_forms(value: &str, before: &str, after: &str) -> Vec<String> {
    let whole = format!("{before}{value}{after}");
    let in_url = utf8_percent_encode(value, NON_ALPHANUMERIC).to_string();
    let in_json = serde_json::json!({"password": value}).to_string();
    let in_utf16 = |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04X}")).collect();
    let wrapped =
        Vec::from_iter(STANDARD.encode(&whole).as_bytes().chunks(7).map(String::from_utf8_lossy)).join("\r\n  ");
    vec![
        format!("{before}{in_url}{after}"),
        format!("{before}{}{after}", in_url.replace("%20", "+")),
        format!(r#"{{"auth":"{}"}}"#, STANDARD.encode(&whole)),
        format!("auth: |\n  {wrapped}\nnext: 1"),
        URL_SAFE_NO_PAD.encode(&whole),
        in_json.replace('/', "\\/"),
        serde_json::json!({"file": in_json}).to_string(),
        STANDARD.encode(&in_json),
        STANDARD.encode(format!(r#"{{"url":"x://u:{in_url}@h"}}"#)),
        each_sign(value, in_utf16),
        each_sign(value, |c| format!("&#x{:x};", u32::from(c))),
        each_sign(value, |c| format!("&#{};", u32::from(c))),
        each_sign(value, |c| format!("\\U{:08x}", u32::from(c))),
        each_sign(value, |c| if u32::from(c) < 256 { format!("\\x{:02X}", u32::from(c)) } else { c.to_string() }),
        value.replace('&', "&amp;").replace('<', "&lt;").replace('\'', "&apos;"),
        format!("db.password={}", each_sign(value, |c| format!("\\{c}"))),
        format!("password: '{}'", value.replace('\'', "''")),
        format!("export P='{}'", value.replace('\'', "'\\''")),
        value.replace('$', "$$").replace('%', "%%"),
        in_json,
        whole,
    ]
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_value_is_found_in_each_form_and_another_is_not(
        value in "[!-~][ -~é😀]{6,20}[!-~]",
        before in "[a-z:]{0,5}",
        after in "[a-z@]{0,5}",
    ) {
        let (ours, other) = (saved(&value), saved("another-value"));
        for form in stored_forms(&value, &before, &after) {
            prop_assert!(ours.finds(form.as_bytes()), "{}", form);
            prop_assert!(!other.finds(form.as_bytes()));
        }
    }
}

#[test]
fn a_file_finds_the_bare_value_however_it_was_saved() {
    let utf16: Vec<_> = "\u{feff}leaked/value\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [&[u8]; 21] = [
        b"Authorization: Bearer leaked/value\n",
        b"shop:leaked/value@tcp(db:3306)/shop?tls=true",
        b"shop/leaked/value@db",
        b"shop:leaked/value@db:5432",
        b"DB_PW=leaked/value",
        b"leaked/value",
        b" leaked/value \r\n\r\n",
        b"\xef\xbb\xbfleaked/value",
        &utf16,
        b"\"leaked/value\"",
        b"bGVha2VkL3ZhbHVl\n",
        b"leaked%2Fvalue",
        b"export DB_PASSWORD='leaked/value'\n",
        b"user: shop\npassword: leaked/value\n",
        br#"{"user": "shop", "apiKey": "leaked\/value"}"#,
        b"postgres://shop:leaked%2Fvalue@db:5432/shop?application_name=a@b\n",
        b"redis://:leaked/value@cache",
        b"jdbc:postgresql://db:5432/shop?user=shop&password=leaked%2Fvalue&ssl=true",
        b"host=db password=leaked/value dbname=shop",
        b"Server=db;Pwd=leaked/value;",
        b"eDovL3U6bGVha2VkL3ZhbHVlQGg=",
    ];
    for file in files {
        assert!(saved(file).finds(b"leaked/value") && !saved(file).finds(b"leaked/other"), "{file:?}");
    }
}

#[test]
fn a_token_in_the_place_of_a_user_and_a_password_with_separators_are_found_bare() {
    let table = [
        ("https://token-0123456789ab@git/x/y", "token-0123456789ab"),
        ("https://token-0123456789ab:x-oauth-basic@git/x/y", "token-0123456789ab"),
        ("DB_PASSWORD=abcdEF;12345xy\n", "abcdEF;12345xy"),
        ("export DB_PASSWORD=correct horse battery\r\n", "correct horse battery"),
    ];
    for (file, bare) in table {
        assert!(saved(file).finds(bare.as_bytes()), "{file}");
    }
}

#[test]
fn a_file_with_no_value_or_with_several_is_refused() {
    for empty in [&b""[..], b"\n", b" \r\n", b"\xef\xbb\xbf\n", b"\"\""] {
        assert_eq!(Search::default().add_saved(0, empty), Err(Unusable::Empty));
    }
    let several = b"DB_PASSWORD=leaked-value\nAPI_TOKEN=another-value\n";
    assert_eq!(Search::default().add_saved(0, several), Err(Unusable::SeveralPasswords(2)));
}

#[test]
fn a_key_in_pem_is_found_whatever_its_layout() {
    let key = rcgen::KeyPair::generate().unwrap();
    let pem = key.serialize_pem();
    let forms = [
        format!("tls:\n  key: |\n    {}", pem.replace('\n', "\n    ")).into_bytes(),
        pem.replace('\n', "\r\n").into_bytes(),
        pem.replace('\n', " ").into_bytes(),
        serde_json::json!({"private_key": pem}).to_string().into_bytes(),
        STANDARD.encode(pem.replace('\n', "\r\n")).into_bytes(),
        STANDARD.encode(key.serialize_der()).into_bytes(),
    ];
    for file in [pem.clone(), pem.replace('\n', "\r\n"), certificate(0, 1) + &pem] {
        forms.iter().for_each(|form| assert!(saved(&file).finds(form), "{}", String::from_utf8_lossy(form)));
        assert!(!saved(&file).finds(rcgen::KeyPair::generate().unwrap().serialize_pem().as_bytes()));
    }
}

#[test]
fn a_binary_value_and_text_in_utf16_are_found() {
    let binary = b"\xc3\x28\x01\x02\xfe\x80\x81\x82\x83";
    assert!(saved(binary).finds(binary) && saved(binary).finds(STANDARD.encode(binary).as_bytes()));
    assert!(saved("leaked-value").finds(&Vec::from_iter("p=leaked-value".encode_utf16().flat_map(u16::to_le_bytes))));
}

#[test]
fn a_common_value_is_found_where_it_is_used_and_not_where_it_is_a_name() {
    let table = [
        ("hunter2", "x://u:hunter2@h", true),
        ("hunter2", "mysql -phunter2", true),
        ("hunter2", "dTpodW50ZXIy", true),
        ("hunter2", "hunter22", false),
        ("password", "password", true),
        ("password", "password: password", true),
        ("password", "PASSWORD=${GIVEN:-password}", true),
        ("password", "db:5432:shop:shop:password", true),
        ("password", "db:\n  password: fresh-value", false),
        ("password", r#"{"password":"fresh-value"}"#, false),
        ("password", "--password=fresh-value password_file", false),
        ("postgres", "postgres://shop:postgres@db", true),
        ("postgres", "URL=postgres://shop:fresh-value@postgres.shop.svc", false),
        ("postgres", "/var/lib/postgresql", false),
    ];
    for (value, data, is_found) in table {
        assert_eq!(saved(value).finds(data.as_bytes()), is_found, "{value} in {data}");
    }
}

#[test]
fn a_new_value_that_adds_to_the_old_one_is_not_the_old_one_but_a_url_around_it_is() {
    let mut search = saved("leaked-value");
    for still_old in ["leaked-value\n", "x://u:leaked-value@h", "user:leaked-value", "'leaked-value'"] {
        assert!(!search.note_successor(still_old.as_bytes()), "{still_old}");
    }
    assert!(search.note_successor(b"leaked-value-2") && !search.note_successor(b"leaked-value-2"));
    assert!(!search.finds(b"x://u:leaked-value-2@h") && !search.finds(STANDARD.encode("u:leaked-value-2").as_bytes()));
    assert!(search.finds(b"new: leaked-value-2\nold: leaked-value\n-2"));
}

#[test]
fn a_field_or_a_line_of_a_file_is_a_part_of_it_and_a_likeness_is_not() {
    assert!(saved("shop:leaked-value").has_as_part(b"leaked-value"));
    assert!(saved("leaked-value\nsaved on Monday").has_as_part(b"leaked-value"));
    for unknown in ["-pleaked-value", "login shop leaked-value now", "auth(leaked-value)", "shop/leaked-value"] {
        assert!(saved(unknown).has_as_part(b"leaked-value"), "{unknown}");
    }
    assert!(!saved("leaked-value-2026").has_as_part(b"leaked-value"));
    assert!(!saved("admin@2026-x").has_as_part(b"admin") && !saved("leaked-value").has_as_part(b"leaked-value\n"));
}
