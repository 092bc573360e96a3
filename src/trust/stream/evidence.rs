//! Says what was wrong with a window.

use std::{cmp::Reverse, collections::BTreeMap};

use super::judge::{Fault, Judged};
use crate::trust::{
    Evidence,
    text::{Vocabulary, mine},
    verdict::MAX_EVIDENCE,
};

/// The weightiest findings in `lines`. Unseen lines are mined, so that a scan of many paths is one finding.
pub fn evidence(lines: &[Judged], vocabulary: &Vocabulary) -> Vec<Evidence> {
    let mut by_fault = BTreeMap::<Fault, BTreeMap<&str, Vec<&Judged>>>::new();
    for line in lines {
        if let Some((fault, _)) = line.fault {
            by_fault.entry(fault).or_default().entry(line.seen.shape(vocabulary)).or_default().push(line);
        }
    }
    let mut findings = Vec::new();
    for (fault, by_shape) in by_fault {
        if fault == Fault::Unseen {
            let lines: Vec<_> = by_shape.values().collect();
            for template in mine(by_shape.keys().copied()) {
                let members: Vec<_> = template.members.iter().flat_map(|&member| lines[member]).copied().collect();
                findings.push(finding(fault, &template.shape, &members, vocabulary));
            }
        } else {
            findings.extend(by_shape.iter().map(|(shape, lines)| finding(fault, shape, lines, vocabulary)));
        }
    }
    findings.sort_by_key(|&(charge, _)| Reverse(charge));
    findings.into_iter().take(MAX_EVIDENCE).map(|(_, evidence)| evidence).collect()
}

fn finding(fault: Fault, shape: &str, lines: &[&Judged], vocabulary: &Vocabulary) -> (u32, Evidence) {
    let why = match fault {
        Fault::Unseen => "never seen before",
        Fault::TooOften => "far more often than usual",
        Fault::OutOfOrder => "out of order",
    };
    let expected = lines.iter().filter_map(|line| line.fault?.1.event()).map(|event| vocabulary.shape(event));
    let evidence = Evidence::new(shape, expected.rev().find(|expected| *expected != shape), why, lines.len());
    (lines.iter().map(|line| line.charge).sum(), evidence)
}
