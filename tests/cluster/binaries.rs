//! The download of envtest, against a stand-in release server on loopback.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;

use crate::assert_has;
use crate::harness::binaries::{from_envtest, sha512_of};
use crate::harness::process::{Scratch, run};

#[test]
fn envtest_is_unpacked_only_with_the_pinned_checksum_and_then_cached() {
    let dir = Scratch::new();
    for name in ["kube-apiserver", "etcd", "kubectl"] {
        dir.write(&format!("controller-tools/envtest/{name}"), name);
    }
    run(Command::new("tar").args(["-czf", "release.tar.gz", "controller-tools"]).current_dir(&dir.path), "").ok();
    let archive = std::fs::read(dir.file("release.tar.gz")).unwrap();
    let checksum = sha512_of(&archive);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/envtest.tar.gz", listener.local_addr().unwrap());
    let server = std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().take(2) {
            assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
            write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\nconnection: close\r\n\r\n", archive.len())
                .unwrap();
            stream.write_all(&archive).unwrap();
        }
    });

    let target = dir.path.join("envtest");
    assert_has(&from_envtest(&url, &sha512_of(b"other"), &target).unwrap_err().to_string(), &["not the pinned"]);
    assert!(!target.exists());
    assert_eq!(std::fs::read_to_string(from_envtest(&url, &checksum, &target).unwrap().join("etcd")).unwrap(), "etcd");
    server.join().unwrap();
    assert_eq!(from_envtest(&url, &checksum, &target).unwrap(), target);
}
