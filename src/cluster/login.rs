//! A client with credentials that are still good, where a login plugin supplies them.
//!
//! The plugin is run here as client-go runs it. kube would give it our standard input, which may carry a Secret's new
//! value, and would not run it again after a 401 or when its certificate ends.

use std::io::IsTerminal;
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

pub struct Login {
    config: kube::Config,
    plugin: Option<ExecConfig>,
    current: Mutex<Arc<Connection>>,
    /// Held while the plugin runs, so that requests which fail together prompt the user once.
    renewing: Mutex<()>,
}

pub struct Connection {
    pub client: kube::Client,
    expires: Option<Timestamp>,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Credentials,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credentials {
    expiration_timestamp: Option<Timestamp>,
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
}

impl Login {
    pub fn new(mut config: kube::Config) -> Result<Arc<Self>> {
        let AuthInfo { token, token_file, username, auth_provider, exec, .. } = &mut config.auth_info;
        let has_other_login = token.is_some() || token_file.is_some() || username.is_some() || auth_provider.is_some();
        let plugin = exec.take().filter(|_| !has_other_login);
        let current = Mutex::new(connect(config.clone(), plugin.as_ref())?);
        Ok(Arc::new(Self { config, plugin, current, renewing: Mutex::default() }))
    }

    pub fn has_plugin(&self) -> bool {
        self.plugin.is_some()
    }

    pub async fn connection(self: &Arc<Self>) -> Result<Arc<Connection>> {
        let current = self.current.lock().clone();
        if current.expires.is_some_and(|end| end <= Timestamp::now()) {
            self.replace(current).await
        } else {
            Ok(current)
        }
    }

    /// Runs the plugin again, unless another request has replaced this connection already.
    pub async fn replace(self: &Arc<Self>, outdated: Arc<Connection>) -> Result<Arc<Connection>> {
        let login = self.clone();
        let renew = move || {
            let _turn = login.renewing.lock();
            if Arc::ptr_eq(&login.current.lock(), &outdated) {
                let renewed = connect(login.config.clone(), login.plugin.as_ref())?;
                *login.current.lock() = renewed;
            }
            Ok(login.current.lock().clone())
        };
        tokio::task::spawn_blocking(renew).await?
    }
}

fn connect(mut config: kube::Config, plugin: Option<&ExecConfig>) -> Result<Arc<Connection>> {
    let mut expires = None;
    if let Some(credentials) = plugin.map(run).transpose()? {
        expires = credentials.expiration_timestamp;
        config.auth_info.token = credentials.token.map(Into::into);
        if let (Some(certificate), Some(key)) = (credentials.client_certificate_data, credentials.client_key_data) {
            config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
    }
    Ok(Arc::new(Connection { client: config.try_into()?, expires }))
}

/// No error has the plugin's arguments or output, as those may hold credentials.
fn run(plugin: &ExecConfig) -> Result<Credentials> {
    let program = plugin.command.as_deref().context("the kubeconfig's login plugin has no command")?;
    let is_interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never) && std::io::stdin().is_terminal();
    ensure!(
        is_interactive || plugin.interactive_mode != Some(ExecInteractiveMode::Always),
        "the login plugin {program} has interactiveMode: Always, and standard input is not a terminal"
    );
    let mut info =
        json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": is_interactive}});
    if plugin.provide_cluster_info {
        info["spec"]["cluster"] = json!(plugin.cluster);
    }
    let mut command = Command::new(program);
    command.args(plugin.args.iter().flatten());
    command.envs(plugin.env.iter().flatten().filter_map(|variable| variable.get("name").zip(variable.get("value"))));
    command.env("KUBERNETES_EXEC_INFO", info.to_string());
    command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() }).stderr(Stdio::inherit());
    let output = command.output().map_err(|error| anyhow!("cannot run the login plugin {program}: {error}"))?;
    ensure!(output.status.success(), "the login plugin {program} ended with {}", output.status);
    // client-go takes YAML as well as JSON.
    let printed = serde_saphyr::from_slice::<ExecCredential>(&output.stdout);
    Ok(printed.map_err(|_| anyhow!("the login plugin {program} printed no ExecCredential with a status"))?.status)
}
