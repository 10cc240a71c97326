//! Follows our ValidatingWebhookConfiguration, so that the mutating call knows whether another comes after it.

use std::time::Duration;

use tokio::sync::watch;

use crate::cluster::api::{self, Api};
use crate::cluster::installation::{self, NAME};
use crate::cluster::single::Single;
use crate::model::admission::validating_call::ValidatingConfiguration;

/// A proxy that ends every watch at once must not make us spin.
const PAUSE: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(2);
/// Admission works without the right, so nothing is urgent.
const RETRY_FORBIDDEN: Duration = Duration::from_secs(60);

pub async fn follow(api: Api, known: watch::Sender<ValidatingConfiguration>) {
    loop {
        let pause = match read_and_wait(&api, &known).await {
            Ok(()) => PAUSE,
            Err(error) if error.is(403) => {
                tracing::warn!(%error, "may not read the validating webhook's configuration; both calls will warn");
                known.send_replace(ValidatingConfiguration::Unknown);
                RETRY_FORBIDDEN
            }
            Err(error) => {
                tracing::warn!(%error, "cannot read the validating webhook's configuration; trying again");
                RETRY
            }
        };
        tokio::time::sleep(pause).await;
    }
}

async fn read_and_wait(api: &Api, known: &watch::Sender<ValidatingConfiguration>) -> api::Result<()> {
    let [_, validating] = installation::webhook_configurations();
    let configuration = Single::read(api, validating, NAME).await?;
    known.send_replace(ValidatingConfiguration::of(configuration.object.as_ref()));
    configuration.changed(api).await
}
