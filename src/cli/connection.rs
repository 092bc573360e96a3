//! kubectl's flags for choosing a cluster, long lists, and the API server's errors in plain words.

use std::{fmt::Debug, path::PathBuf, time::Duration};

use anyhow::anyhow;
use kube::{
    Api, Client, Config, Resource,
    api::ListParams,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde::de::DeserializeOwned;

use crate::cluster::{ListedPod, PodView, Tolerant};

const PAGE: u32 = 500;
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";
const CONNECT_WITHIN: Duration = Duration::from_secs(10);
/// The API server itself gives up on a request after a minute.
const ANSWER_WITHIN: Duration = Duration::from_secs(70);

/// kubectl's flags for choosing namespaces.
#[derive(clap::Args)]
pub struct Scope {
    /// Look at this namespace only.
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// Look at all namespaces.
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub all_namespaces: bool,
}

#[derive(clap::Args)]
pub struct Connection {
    /// The kubeconfig context to use.
    #[arg(long)]
    context: Option<String>,
    /// The kubeconfig file to use.
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
}

impl Connection {
    pub async fn client(&self) -> anyhow::Result<Client> {
        self.connect().await.map_err(|error| anyhow!("no usable kubeconfig: {}", error.root_cause()))
    }

    async fn connect(&self) -> anyhow::Result<Client> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let mut config = match &self.kubeconfig {
            Some(path) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            None if self.context.is_some() => Config::from_kubeconfig(&options).await?,
            None => Config::infer().await?,
        };
        (config.connect_timeout, config.read_timeout) = (Some(CONNECT_WITHIN), Some(ANSWER_WITHIN));
        Ok(config.try_into()?)
    }

    /// The flags as they were given, so that a suggested command reaches the same cluster.
    pub fn flags(&self) -> Vec<String> {
        let kubeconfig = self.kubeconfig.iter().flat_map(|path| ["--kubeconfig".into(), path.display().to_string()]);
        kubeconfig.chain(self.context.iter().flat_map(|name| ["--context".into(), name.clone()])).collect()
    }
}

/// The API server's own words, where it has any.
pub fn plain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) if status.is_not_found() => anyhow!("Wardkeep is not installed in this cluster"),
        kube::Error::Api(status) => anyhow!(status.message),
        kube::Error::SerdeError(why) => anyhow!("cannot read the cluster's answer: {why}"),
        other => anyhow!("cannot reach the cluster: {}", anyhow!(other).root_cause()),
    }
}

/// As [`plain`], for the first request into `home`, which is only taken to be Wardkeep's namespace.
pub fn plain_in(home: &str, error: kube::Error) -> anyhow::Error {
    let why = match error {
        kube::Error::Api(status) if status.is_not_found() => format!("Wardkeep is not installed in namespace {home}"),
        kube::Error::Api(status) if status.is_forbidden() => status.message,
        other => return plain(other),
    };
    anyhow!("{why}; if Wardkeep is in another namespace, give --namespace")
}

/// The answer, or `None` if RBAC withholds it.
pub fn permitted<T>(answer: kube::Result<T>) -> anyhow::Result<Option<T>> {
    match answer {
        Err(kube::Error::Api(status)) if status.is_forbidden() => Ok(None),
        other => other.map(Some).map_err(plain),
    }
}

/// Every object that the field selector `fields` chooses, read in pages and each reduced by `keep`.
pub async fn list<K, T>(api: Api<K>, fields: &str, keep: fn(K) -> T) -> kube::Result<Vec<T>>
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    let (mut all, mut params) = (Vec::new(), ListParams::default().fields(fields).limit(PAGE));
    loop {
        let page = api.list(&params).await?;
        all.extend(page.items.into_iter().map(keep));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(all);
        }
    }
}

/// Every object of a kind, in all namespaces.
pub async fn all<K>(client: &Client) -> kube::Result<Vec<K>>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    list(Api::<K>::all(client.clone()), "", |it| it).await
}

/// The pods that have not finished, and that meet these further field selectors.
pub async fn pods(client: &Client, fields: &[&str]) -> kube::Result<Vec<PodView>> {
    let fields = [&[UNFINISHED], fields].concat().join(",");
    list(Api::<Tolerant<ListedPod>>::all(client.clone()), &fields, |it| it.0.into()).await
}

/// Those on one node. The API server's cache has them by node, whereas etcd would go through every pod.
pub async fn pods_on(client: &Client, node: &str) -> kube::Result<Vec<PodView>> {
    let params = ListParams::default().fields(&format!("{UNFINISHED},spec.nodeName={node}")).match_any();
    let pods = Api::<Tolerant<ListedPod>>::all(client.clone()).list(&params).await?;
    Ok(pods.into_iter().map(|it| it.0.into()).collect())
}

#[cfg(test)]
mod tests {
    use kube::core::Status;

    use super::*;

    #[test]
    fn only_an_error_that_a_wrong_namespace_can_cause_names_the_flag() {
        let said = |reason, code| {
            let status = Status::failure("no", reason).with_code(code);
            plain_in("shop", kube::Error::Api(status.boxed())).to_string()
        };
        let advice = "; if Wardkeep is in another namespace, give --namespace";
        assert_eq!(said("NotFound", 404), format!("Wardkeep is not installed in namespace shop{advice}"));
        assert_eq!(said("Forbidden", 403), format!("no{advice}"));
        assert_eq!(said("InternalError", 500), "no");
    }
}
