//! A serving certificate that someone else issues and renews, as cert-manager does, in a Secret.
//!
//! It is shown to the API server only while it is valid and the webhook configurations trust its CA. At all other
//! times the operator shows its own, so neither a renewal nor a broken issuer interrupts admission.

use std::{
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use anyhow::{Context, ensure};
use arc_swap::ArcSwapOption;
use bstr::ByteSlice;
use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration},
    core::v1::Secret,
};
use kube::{Api, Client};
use kube_runtime::watcher::Config;
use prometheus::IntGauge;
use rustls::{
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    sign::CertifiedKey,
};

use super::{
    Cache, Process, every,
    link::{provider, roots},
    metric, names,
};

const INTERVAL: Duration = Duration::from_secs(1);
/// An API server acts on a changed configuration a moment after it has stored it.
const SETTLE: Duration = Duration::from_secs(2);
/// A certificate is given up this long before its end, which the API server's clock may reach first.
const MARGIN: Duration = Duration::from_secs(30);

/// The certificate in one Secret of Wardkeep's namespace.
pub struct Issued {
    secret: Cache<anyhow::Result<Arc<Contents>>>,
    host: ServerName<'static>,
    served: ArcSwapOption<Contents>,
}

struct Contents {
    key: Arc<CertifiedKey>,
    /// In PEM.
    authority: String,
    verifier: Arc<WebPkiServerVerifier>,
}

impl Contents {
    fn read(secret: Secret) -> anyhow::Result<Arc<Self>> {
        let data = secret.data.unwrap_or_default();
        let field = |key: &str| data.get(key).map(|it| &it.0[..]).with_context(|| format!("it has no {key}"));
        let chain = CertificateDer::pem_slice_iter(field("tls.crt")?).collect::<Result<_, _>>().context("tls.crt")?;
        let key = PrivateKeyDer::from_pem_slice(field("tls.key")?).context("tls.key")?;
        let roots = roots(field("ca.crt")?).context("ca.crt")?;
        Ok(Arc::new(Self {
            key: CertifiedKey::from_der(chain, key, &provider()).context("tls.crt and tls.key")?.into(),
            authority: field("ca.crt")?.to_str().context("ca.crt")?.into(),
            verifier: WebPkiServerVerifier::builder_with_provider(roots.into(), provider())
                .build()
                .context("ca.crt")?,
        }))
    }
}

impl Issued {
    /// Watches the Secret `name`, which need not exist yet.
    pub async fn watch(Process { client, namespace, .. }: &Process, name: &str) -> anyhow::Result<Arc<Self>> {
        let only = Config::default().fields(&format!("metadata.name={name}"));
        let secret = Cache::watch(Api::namespaced(client.clone(), namespace), only, Contents::read);
        secret.synced().await;
        Ok(Arc::new(Self { secret, host: names::service_host(namespace).try_into()?, served: Default::default() }))
    }

    /// The PEM certificate of its CA, for the webhook configurations.
    pub fn authority(&self) -> Option<String> {
        self.stored().ok().map(|it| it.authority.clone())
    }

    /// What to show the API server. When the CA changes, the leader is about to stop trusting the old one.
    pub(super) fn key(&self) -> Option<Arc<CertifiedKey>> {
        let (served, stored) = (self.served.load_full()?, self.stored().ok()?);
        (served.authority == stored.authority).then(|| served.key.clone())
    }

    /// Takes up each renewal.
    pub async fn keep(&self, client: &Client) {
        let gauge = metric(IntGauge::new("wardkeep_issued_certificate", "Whether the issued certificate is served"));
        let (mut ticks, mut reported) = (every(INTERVAL), None);
        loop {
            ticks.tick().await;
            let fit = self.fit(client).await;
            let trouble = fit.as_ref().err().map(|error| format!("{error:#}"));
            if reported.replace(trouble.clone()).as_ref() != Some(&trouble) {
                match &trouble {
                    Some(why) => tracing::warn!(why, "serving Wardkeep's own certificate instead of the issued one"),
                    None => tracing::info!("serving the issued certificate"),
                }
            }
            self.served.store(fit.ok());
            gauge.set(trouble.is_none().into());
        }
    }

    fn stored(&self) -> anyhow::Result<Arc<Contents>> {
        let contents = self.secret.all().pop().context("its Secret does not exist")?;
        contents.as_ref().as_ref().cloned().map_err(|error| anyhow::anyhow!("{error:#}"))
    }

    /// The stored certificate, if the API server would accept it now.
    async fn fit(&self, client: &Client) -> anyhow::Result<Arc<Contents>> {
        let stored = self.stored()?;
        let (own, intermediates) = stored.key.cert.split_first().context("tls.crt is empty")?;
        for ahead in [Duration::ZERO, MARGIN] {
            let time = UnixTime::since_unix_epoch(UNIX_EPOCH.elapsed()? + ahead);
            stored.verifier.verify_server_cert(own, intermediates, &self.host, &[], time)?;
        }
        if self.key().is_none() {
            ensure!(webhooks_trust(client, &stored.authority).await?, "the webhook configurations lack its CA");
            tokio::time::sleep(SETTLE).await;
        }
        Ok(stored)
    }
}

/// Whether every registered webhook has these PEM certificates, in this order, in its CA bundle.
pub async fn webhooks_trust(client: &Client, authority: &str) -> kube::Result<bool> {
    let validating = Api::<ValidatingWebhookConfiguration>::all(client.clone()).get_opt(names::WARDKEEP).await?;
    let mutating = Api::<MutatingWebhookConfiguration>::all(client.clone()).get_opt(names::WARDKEEP).await?;
    let (validating, mutating) = (validating.and_then(|it| it.webhooks), mutating.and_then(|it| it.webhooks));
    let validating = validating.into_iter().flatten().map(|it| it.client_config);
    let mut all = validating.chain(mutating.into_iter().flatten().map(|it| it.client_config));
    Ok(all.all(|it| it.ca_bundle.is_some_and(|bundle| bundle.0.contains_str(authority))))
}
