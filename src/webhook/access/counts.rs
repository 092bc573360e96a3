//! The count of verdicts in `/metrics`.

use std::{collections::BTreeMap, sync::LazyLock};

use parking_lot::Mutex;
use prometheus::{IntCounter, IntCounterVec, Opts};

use crate::{
    api::Door,
    cluster::metric,
    domain::{Cause, Mode, Verdict},
};

static DECISIONS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let options = Opts::new("wardkeep_access_decisions_total", "Verdicts on protected data; only Enforce refuses");
    metric(IntCounterVec::new(options, &["door", "mode", "verdict", "cause"]))
});

/// The series that are in use, so that their labels are not spelt out for each request.
static SERIES: Mutex<BTreeMap<[u8; 4], IntCounter>> = Mutex::new(BTreeMap::new());

pub fn add(door: Door, mode: Mode, verdict: Verdict, cause: Cause) {
    let series = || {
        DECISIONS.with_label_values(&[format!("{door:?}"), mode.to_string(), verdict.to_string(), cause.to_string()])
    };
    SERIES.lock().entry([door as u8, mode as u8, verdict as u8, cause as u8]).or_insert_with(series).inc();
}
