//! Getting new data into a Secret: by writing it, or by making ESO fetch it. Values are compared here and never shown.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::cluster::api::{Api, Url};
use crate::model::resource::external_secret::{ExternalSecret, Refresh};
use crate::model::resource::id::Id;
use crate::model::resource::kind::Kind;
use crate::model::resource::object::DecodeOptions;
use crate::model::resource::producer::Producer;
use crate::model::resource::secret::{Secret, SecretWithWriters};
use crate::model::staleness::stamp;
use crate::model::text::count;
use crate::report::terminal::say;

const MAX_SECRET_BYTES: u64 = 1 << 20;
/// A provider's own rotation may take minutes, so one sync is not enough.
const FORCE_EVERY: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct ValueFlags {
    /// For a plain Secret: a key's new value, byte for byte. FILE may be - for standard input; KEY defaults to its name
    #[arg(long, value_name = "[KEY=]FILE")]
    from_file: Vec<String>,
    /// For a plain Secret: the key whose new value is on standard input
    #[arg(long, value_name = "KEY")]
    from_stdin: Option<String>,
}

impl ValueFlags {
    fn sources(&self) -> impl Iterator<Item = (&str, &str)> {
        let files = self.from_file.iter().map(|flag| {
            let name = Path::new(flag).file_name().and_then(|name| name.to_str());
            flag.split_once('=').unwrap_or((name.unwrap_or_default(), flag))
        });
        files.chain(self.from_stdin.as_deref().map(|key| (key, "-")))
    }

    /// In base64, by key.
    fn read(&self) -> Result<BTreeMap<String, String>> {
        ensure!(
            self.sources().filter(|&(_, path)| path == "-").count() <= 1,
            "only one key can come from standard input"
        );
        let mut values = BTreeMap::new();
        // What was given as a key or a path may have been meant as the value, so neither is repeated until it proves good.
        for (n, (key, path)) in (1..).zip(self.sources()) {
            let is_key =
                !["", "-"].contains(&key) && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
            ensure!(
                is_key,
                "value {n} has no key that a Secret can have; use --from-file KEY=FILE or --from-stdin KEY"
            );
            let unreadable = || format!("cannot read the file for value {n}");
            let input: Box<dyn Read> = if path == "-" {
                Box::new(std::io::stdin())
            } else {
                Box::new(std::fs::File::open(path).with_context(unreadable)?)
            };
            let mut bytes = Vec::new();
            input.take(MAX_SECRET_BYTES + 1).read_to_end(&mut bytes).with_context(unreadable)?;
            ensure!(!bytes.is_empty(), "the new value of key {key} is empty");
            ensure!(bytes.len() as u64 <= MAX_SECRET_BYTES, "the new value of key {key} is over 1 MiB");
            if memchr::memchr(b'\n', &bytes) == Some(bytes.len() - 1) {
                say!("note: the new value of key {key} ends in a newline, which is kept; printf leaves none");
            }
            let encoded = base64::engine::general_purpose::STANDARD.encode(bytes);
            ensure!(values.insert(key.to_owned(), encoded).is_none(), "key {key} is given twice");
        }
        Ok(values)
    }
}

enum Way {
    Write(BTreeMap<String, String>),
    Force(Vec<Id>),
}

pub struct Renewal {
    url: Url,
    before: Value,
    way: Way,
}

impl Renewal {
    pub async fn plan(api: &Api, secret: &Secret, sources: &SecretWithWriters, flags: &ValueFlags) -> Result<Self> {
        let name = &sources.name;
        let (url, before) = api.find(&secret.id).await?.with_context(|| format!("Secret {name} is gone"))?;
        ensure!(before["immutable"] != true, "Secret {name} is immutable");
        let has_values = flags.sources().next().is_some();
        let way = if let Some(writer) = sources.writers.first() {
            ensure!(
                !has_values,
                "ExternalSecret {} would overwrite these values; change them at the provider, and rotate with none",
                writer.id.name
            );
            let forceable: Vec<_> =
                sources.writers.iter().filter(|w| obstacle(w).is_none()).map(|w| w.id.clone()).collect();
            if let Some(setting) = obstacle(writer).filter(|_| forceable.is_empty()) {
                bail!("ExternalSecret {} cannot be forced to sync, as it has {setting}", writer.id.name);
            }
            Way::Force(forceable)
        } else {
            let others = [
                (Producer::CertManager, "cert-manager"),
                (Producer::SealedSecrets, "Sealed Secrets"),
                (Producer::VaultSecretsOperator, "Vault Secrets Operator"),
            ];
            if let Some((_, producer)) = others.iter().find(|(producer, _)| secret.producers.has(*producer)) {
                bail!(
                    "{producer} manages Secret {name}; rotate it there, and then run secretwire restart with its --secrets"
                );
            }
            ensure!(
                !secret.producers.has(Producer::Eso),
                "Secret {name} has ESO's markers, but no ExternalSecret writes it; remove them to make it a plain one"
            );
            ensure!(has_values, "Secret {name} is a plain one; give its new values with --from-file or --from-stdin");
            let values = flags.read()?;
            ensure!(
                values.iter().any(|(key, value)| before["data"][key] != *value),
                "no new data: Secret {name} already has these values"
            );
            Way::Write(values)
        };
        Ok(Self { url, before, way })
    }

    /// Whether we write the data ourselves.
    pub fn is_direct(&self) -> bool {
        matches!(self.way, Way::Write(_))
    }

    pub fn describe(&self) -> String {
        match &self.way {
            Way::Write(values) => {
                let key = |key: &String| {
                    if self.before["data"][key].is_null() { format!("{key} (a new key)") } else { key.clone() }
                };
                format!("new values for {}", values.keys().map(key).collect::<Vec<_>>().join(", "))
            }
            Way::Force(writers) => format!(
                "a forced sync of ExternalSecret {}",
                writers.iter().map(|id| &*id.name).collect::<Vec<_>>().join(", ")
            ),
        }
    }

    /// Gives the time of the change, by the API server's clock where it tells.
    pub async fn carry_out(&self, api: &Api, manager: &str, timeout: Duration) -> Result<Timestamp> {
        let after = match &self.way {
            Way::Write(values) => {
                let patch = json!({"metadata": {"resourceVersion": self.before["metadata"]["resourceVersion"]}, "data": values});
                api.patch(&self.url.clone().with("fieldManager", manager), &patch)
                    .await
                    .context("cannot write the Secret")?
            }
            Way::Force(writers) => self.force(api, writers, manager, timeout).await?,
        };
        let time =
            |json: &Value| Some(stamp::last_change(&Secret::decode(json, &DecodeOptions::default()).ok()?)?.time());
        Ok(time(&after).filter(|&changed| Some(changed) > time(&self.before)).unwrap_or_else(Timestamp::now))
    }

    async fn force(&self, api: &Api, writers: &[Id], manager: &str, timeout: Duration) -> Result<Value> {
        let started = Instant::now();
        let (mut forced, mut failure) = (0, None);
        loop {
            if started.elapsed() >= FORCE_EVERY * forced {
                for id in writers {
                    let (url, json) = api.find(id).await?.with_context(|| format!("{id} is gone"))?;
                    failure = ExternalSecret::decode(&json, &DecodeOptions::default())?.failure;
                    let patch = json!({"metadata": {"annotations": {"force-sync": Timestamp::now()}}});
                    api.patch(&url.with("fieldManager", manager), &patch)
                        .await
                        .with_context(|| format!("cannot force {id}"))?;
                }
                forced += 1;
            }
            sleep(Duration::from_millis(500)).await;
            let current: Value = api.get(&self.url).await?;
            if current["data"] != self.before["data"] {
                return Ok(current);
            }
            if started.elapsed() > timeout {
                let cause = failure
                    .map_or("the provider has the same value, or ESO is not running".to_owned(), |reason| {
                        format!("the {} is not Ready ({reason})", Kind::ExternalSecret)
                    });
                bail!("no new data after {timeout:?} and {}: {cause}", count(forced as usize, "forced sync"));
            }
        }
    }
}

fn obstacle(writer: &ExternalSecret) -> Option<&'static str> {
    match writer.refresh {
        Refresh::Never(setting) => Some(setting),
        _ => writer.immutable.then_some("target.immutable"),
    }
}
