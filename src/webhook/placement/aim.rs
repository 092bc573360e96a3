//! Refuses a workload that chooses its neighbours.
//!
//! It is judged where it is applied, and only for aims that it did not have. The pods that built-in controllers make
//! from it never come here, so what already runs goes on healing.

use std::sync::LazyLock;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use prometheus::{IntCounterVec, Opts};

use super::siting::Review;
use crate::{
    api::{Denial, Door, whole_seconds},
    cluster::{
        constraints,
        decisions::{Kind, Record},
        metric,
    },
    domain::{Isolation, Mode, Policy},
    placement::live::Aim,
    webhook::{Context, access::List, response::Response},
};

static AIMS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let options = Opts::new("wardkeep_placement_aims_total", "Attempts to choose neighbours; only Enforce refuses");
    metric(IntCounterVec::new(options, &["mode", "aim"]))
});

pub fn admit(context: &Context, review: &Review) -> Response {
    let Context { coverage, hosts, .. } = context;
    let Some(home) = coverage.home(review.namespace()) else { return Response::allow() };
    let Some(policy) = home.policy.as_ref().filter(|it| it.placement.isolation != Isolation::None) else {
        return Response::allow();
    };
    let aims = |spec| constraints::template(spec).aims(&home, coverage.exempt(), || hosts.all(), || coverage.homes());
    let [new, old] =
        [&review.object, &review.old_object].map(|it| it.as_ref().map_or_else(Vec::new, |it| aims(it.spec.pod_spec())));
    let Some(aim) = new.iter().find(|aim| !old.contains(aim) && !aim.is_allowed_by(&policy.placement)) else {
        return Response::allow();
    };

    let (mode, identity, why) = (policy.placement_mode(), review.agent().name, explain(review, aim, policy));
    AIMS.with_label_values(&[&mode.to_string(), name(aim)]).inc_by((!review.is_dry_run()).into());
    let (refused, counted) = (mode == Mode::Enforce, !review.is_dry_run());
    let kind = Kind::Aim { policy: &policy.name, mode, refused, counted, aim: name(aim) };
    Record { subject: &identity, namespace: Some(review.namespace()), message: &why, kind }.log();
    let denial = Denial {
        time: Time(whole_seconds(Timestamp::now())),
        identity,
        door: Door::Admission,
        mode,
        cause: None,
        message: why.clone(),
    };
    // Not by its name, which is new at each try when it is generated.
    context.desk.list(List::Aims, policy, denial, (review.namespace(), review.kind(), name(aim)));
    match mode {
        Mode::Enforce => Response::deny(why),
        Mode::Warn => Response::warn(why),
        Mode::Audit => Response::allow(),
    }
}

fn name(aim: &Aim) -> &'static str {
    match aim {
        Aim::NodeName(_) => "NodeName",
        Aim::OneHost(_) => "OneHost",
        Aim::OtherTenants(_) => "OtherTenants",
        Aim::Scheduler(_) => "Scheduler",
    }
}

fn explain(review: &Review, aim: &Aim, policy: &Policy) -> String {
    let (fault, instead) = match aim {
        Aim::NodeName(_) => ("sets nodeName", "Select a pool of nodes by label"),
        Aim::OneHost(_) => ("is pinned to one host", "Select a pool of nodes by label"),
        Aim::OtherTenants(_) => ("has affinity to another tenant's pods", "Keep podAffinity to your own namespaces"),
        Aim::Scheduler(_) => ("names a scheduler that is not listed", "Leave schedulerName out"),
    };
    let allowance = match aim {
        Aim::Scheduler(_) => "the scheduler to placement.allowSchedulers".into(),
        aim => format!("{} to placement.allowAiming", name(aim)),
    };
    let outcome = if policy.placement_mode() == Mode::Enforce { "is refused" } else { "would in Enforce be refused" };
    let (kind, namespace, name, policy) = (review.kind(), review.namespace(), &*review.name, &policy.name);
    let line = format!(
        "{kind} {namespace}/{name} {outcome} under RiskPolicy {policy}: it {fault}, and so chooses its neighbours. {instead}, \
         or an administrator can add {allowance}: kubectl edit riskpolicy {policy}"
    );
    line.replace(char::is_control, " ")
}
