//! The operator. Every replica serves the webhooks and keeps history; the leader also writes to the cluster.

mod access_status;
mod authority;
mod checkpoint;
mod docket;
mod placement;

mod forecast;
mod habits;
mod lease;
mod mending;
mod peers;
mod policy_status;
mod register;
mod reports;
mod retraining;
mod rulings;
mod scheduler;
mod trust;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context as _, ensure};
use checkpoint::Checkpoint;

use futures::future::OptionFuture;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, api::Patch};
use kube_lease_manager::LeaseManagerBuilder;
use kube_runtime::watcher::Config;
use lease::LeaseWatch;

use peers::Peers;
use prometheus::IntGauge;
use register::Registration;
use retraining::Retraining;
use scheduler::{SchedulerWatch, Version};
use tokio::sync::{mpsc, watch};
use warp::Filter;

use crate::{
    api::TrustOverride,
    cluster::{
        Authority, Cache, Coverage, Issued, ListedPod, PodView, Process, Profiles, Serving, Tolerant, applying,
        constraints, every, metric, names, protocol::Leader, serve,
    },
    domain::{Agent, Period},
    engine::{Exceptions, Gate},
    webhook::{
        self, Context,
        access::{Desk, Note, audit, authorizer},
        registration::Registrar,
    },
};

/// How often each of the leader's loops compares the cluster with what it should be.
const PASS: Duration = Duration::from_secs(1);
const LEASE: Period = Period::seconds(15);
/// The leader renews the Lease when this many seconds of it are left.
const LEASE_GRACE: u64 = 10;
/// A page is held a few times over while it is read.
const PODS_A_PAGE: u32 = 250;
const NOTE_QUEUE: usize = 32_768;

/// The operator's settings.
#[derive(clap::Args)]
pub struct Options {
    /// Where the API server, the agents and the other replicas call, over TLS.
    #[arg(long, default_value = "0.0.0.0:8443")]
    listen: SocketAddr,
    /// This replica's pod.
    #[arg(long)]
    pod_name: String,
    /// The version of the second kube-scheduler, such as v1.34.3. Without one, no pod is steered.
    #[arg(long)]
    scheduler_version: Option<Version>,
    /// Removes the trust annotations from pods and workloads, instead of writing them.
    #[arg(long)]
    no_annotations: bool,
    /// Writes OpenReports, while the cluster has those resources.
    #[arg(long)]
    open_reports: bool,
    /// A Secret with tls.crt, tls.key and ca.crt, as cert-manager writes it, for the admission webhooks to serve.
    #[arg(long, value_name = "NAME")]
    tls_secret: Option<String>,
    /// How long each of its own serving certificates is valid. It signs a new one after a third of that.
    #[arg(long, value_name = "DURATION", default_value = "24h")]
    certificate_life: Period,
    /// Gives nodes profiles from their own logs, which are gathered for this long.
    #[arg(long, value_name = "DURATION")]
    node_learn_for: Option<Period>,
    /// Where the API server should call instead of the Service, for an operator outside the cluster.
    #[arg(long, value_name = "URL")]
    webhook_url: Option<http::Uri>,
    /// The Prometheus that answers the policies' forecast queries, such as `http://prometheus.monitoring:9090`.
    #[arg(long, value_name = "URL")]
    prometheus_url: Option<forecast::Endpoint>,
    /// A user whose access is never judged, even while Wardkeep is down. May be repeated.
    #[arg(long, value_name = "NAME")]
    exempt_user: Vec<String>,
    /// A ServiceAccount, as NAMESPACE/NAME, that may post audit events. May be repeated.
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = service_account)]
    audit_forwarder: Vec<String>,
    /// A group whose access is recorded and never refused, even while Wardkeep is down. May be repeated.
    #[arg(long, value_name = "NAME")]
    exempt_group: Vec<String>,
}

fn service_account(text: &str) -> anyhow::Result<String> {
    let (namespace, name) = text.split_once('/').context("expected NAMESPACE/NAME")?;
    Ok(Agent::service_account_name(namespace, name))
}

/// What the operator's loops share.
struct Operator {
    process: Process,
    context: Arc<Context>,
    overrides: Cache<TrustOverride>,

    name: String,
    lease: LeaseWatch,
    placement: placement::Placement,
}

/// Runs the operator until it is told to stop.
pub async fn run(process: Process, options: Options) -> anyhow::Result<()> {
    let stop = process.stop.clone();
    let (client, namespace) = (process.client.clone(), process.namespace.clone());
    let authority = authority::start(&process).await?;

    let (notes, noted) = mpsc::channel(NOTE_QUEUE);
    let Some(operator) = stop.run_until_cancelled(Operator::watch(process, options.pod_name.clone(), notes)).await
    else {
        return Ok(());
    };
    let operator = Arc::new(operator?);
    let trust = trust::Trust::watch(operator.clone(), options.node_learn_for, !options.no_annotations).await?;
    let scheduler = SchedulerWatch::start(&operator, options.scheduler_version).await?;
    let mut checkpoint = Checkpoint::restore(&operator).await.context("cannot restore the access history")?;
    let docket = docket::keep(&operator).await.context("cannot restore the open denials")?;
    let peers = Peers::new(operator.clone(), &authority, &options);
    peers.catch_up().await;
    let forecasts = forecast::Forecasts::new(options.prometheus_url.clone());
    let retraining = Retraining::start(&operator).await.context("cannot restore the knowledge base")?;
    let habits = habits::keep(&operator);
    let (break_glass, exempt) = (options.exempt_group.clone(), options.exempt_user.clone());
    let rulings = rulings::keep(&operator, Exceptions { break_glass, exempt, ..Exceptions::default() });

    let issued = OptionFuture::from(options.tls_secret.as_deref().map(|name| Issued::watch(&operator.process, name)));
    let issued = issued.await.transpose()?;
    let alias = options.webhook_url.as_ref().and_then(|url| url.host());
    let tls = Serving::new(&authority, alias, options.certificate_life, issued.clone()).into_config()?;
    let doors = authorizer::route(operator.context.clone(), client.clone(), &authority)
        .or(audit::route(operator.context.clone(), client, &authority, options.audit_forwarder))
        .unify();
    let routes = webhook::routes(operator.context.clone(), &authority).or(doors).unify().boxed();
    let routes = routes.or(trust.routes()).unify().or(peers.routes()).unify().boxed();
    let routes = routes.or(scheduler.route(&operator, &authority)).unify();
    let listener = serve::listen(options.listen, operator.process.ip).await?;
    let server = tokio::spawn(serve::tls(listener, tls, routes.boxed(), stop.clone()));

    let mut registration = Registration::new(Registrar {
        authority: authority.clone(),
        issued: issued.clone(),
        namespace: namespace.clone(),
        url: options.webhook_url.map(|url| url.to_string()),
        exempt_namespaces: operator.context.coverage.exempt().to_vec(),
        exempt_users: options.exempt_user,
        break_glass: options.exempt_group,
    });
    registration.ensure(&operator).await;

    // Its own client, on which a call that hangs fails: the shared one must wait on watches.
    let mut config = kube::Config::infer().await?;
    config.read_timeout = Some(LEASE.times(2).duration());
    let client = config.try_into()?;
    let lease =
        LeaseManagerBuilder::new(client, names::OPERATOR).with_namespace(&namespace).with_identity(options.pod_name);
    let lease = lease.with_duration(LEASE.duration().as_secs()).with_grace(LEASE_GRACE).build().await?;
    let (mut leading, election) = lease.watch().await;
    operator.process.ready();

    let address = SocketAddr::new(operator.process.ip, options.listen.port());
    let lead = while_leading(&mut leading, async || {
        tokio::join!(
            advertise(&operator, address, &authority),
            trust.lead(),
            OptionFuture::from(options.open_reports.then(|| reports::keep(&operator))),
            placement::lead(&operator),
            checkpoint.keep(&operator),
            retraining.lead(),
            mending::keep(&operator),
            policy_status::keep(&operator, &mut registration, &scheduler, &forecasts),
            forecasts.lead(&operator),
        );
    });
    let renewals = OptionFuture::from(issued.as_ref().map(|it| it.keep(&operator.process.client)));
    let result = tokio::select! {
        () = stop.cancelled() => Ok(()),
        () = retraining.follow() => Ok(()),
        _ = async { tokio::join!(lead, renewals, habits, rulings, docket, peers.share(noted), scheduler.keep(&operator)) } => Ok(()),
        () = authority::keep(&operator.process, &authority) => Ok(()),
        result = guard(&operator) => result,
    };

    stop.cancel();
    server.await?;
    if *leading.borrow() {
        checkpoint.save(&operator).await;
        forecasts.save(&operator).await;
    }
    // With no receiver left, the election gives up the Lease, and another replica leads at once.
    drop(leading);
    _ = tokio::time::timeout(Duration::from_secs(3), election).await;
    result
}

impl Operator {
    async fn watch(process: Process, name: String, notes: mpsc::Sender<Note>) -> anyhow::Result<Self> {
        let client = &process.client;
        let pages = Config::default().page_size(PODS_A_PAGE);
        let pods = Cache::watch(Api::<Tolerant<ListedPod>>::all(client.clone()), pages, PodView::from);
        let hosts = Cache::watch(Api::all(client.clone()), Config::default(), constraints::host);
        hosts.synced().await;
        let overrides = Cache::watch(Api::all(client.clone()), Config::default(), |it: TrustOverride| it);
        let (coverage, profiles, (), ()) = tokio::join!(
            Coverage::watch(client, &process.namespace),
            Profiles::watch(client),
            pods.synced(),
            overrides.synced()
        );
        let desk = Desk::new(Gate::shipped()?, notes);
        let context = Context { coverage, pods, hosts, profiles, desk, scheduler_works: false.into() };
        let lease = LeaseWatch::start(&process, names::OPERATOR).await;
        Ok(Self {
            process,
            context: Arc::new(context),
            overrides,
            name,
            lease,
            placement: placement::Placement::new().await?,
        })
    }

    /// The election does not tell a leader that is cut off from the API server that its Lease has run out.
    fn holds_lease(&self) -> bool {
        self.lease
            .holder()
            .is_some_and(|(holder, renewed)| holder == self.name && Timestamp::now() < LEASE.after(renewed))
    }
}

/// Runs `work` from each gain of the Lease to its loss.
async fn while_leading(leading: &mut watch::Receiver<bool>, mut work: impl AsyncFnMut()) {
    let gauge = metric(IntGauge::new("wardkeep_leader", "Whether this replica leads"));
    while leading.wait_for(|&leads| leads).await.is_ok() {
        tracing::info!("leading");
        gauge.set(1);
        tokio::select! {
            () = work() => {}
            _ = leading.wait_for(|&leads| !leads) => tracing::warn!("lost the lease"),
        }
        gauge.set(0);
    }
}

/// Tells the agents where to report.
async fn advertise(Operator { process, .. }: &Operator, address: SocketAddr, authority: &Authority) {
    let maps = Api::<ConfigMap>::namespaced(process.client.clone(), &process.namespace);
    let mut ticks = every(Duration::from_secs(10));
    loop {
        ticks.tick().await;
        let wanted = ConfigMap::from(Leader { address, authority: authority.bundle() });
        if maps.get(names::LEADER).await.is_ok_and(|found| found.data == wanted.data) {
            continue;
        }
        if let Err(error) = maps.patch(names::LEADER, &applying(), &Patch::Apply(&wanted)).await {
            tracing::warn!(%error, "cannot tell the agents who leads");
        }
    }
}

/// Fails if the Lease is deleted, since a restart mends that.
async fn guard(operator: &Operator) -> anyhow::Result<()> {
    loop {
        tokio::time::sleep(Duration::from_secs(30)).await;
        ensure!(operator.lease.exists(), "the Lease was deleted");
    }
}
