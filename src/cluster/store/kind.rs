//! The kinds of stored state, and whether a ConfigMap holds one that this version can read.

use anyhow::ensure;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use sha2::{Digest, Sha256};

use crate::{
    access::{History, knowledge::Knowledge},
    cluster::Docket,
    domain::Labels,
    forecast::Watch,
    placement::live::Ledger,
    trust::Model,
};

pub const KEY: &str = "data";
const OWN: &str = "wardkeep.dev/";
const CHECKSUM: &str = "wardkeep.dev/checksum";

/// What a blob holds. Each has a format version of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// One container's trust model.
    Model,
    /// One shard of the access history.
    History,
    /// One namespace's signals.
    Forecast,
    /// The denials that nobody has ruled on.
    Denials,
    /// The gate's labelled requests and retrained classifiers.
    Knowledge,
    /// The recent rotations.
    Rotation,
}

impl Kind {
    /// The label whose value is a ConfigMap's kind.
    pub const LABEL: &str = "wardkeep.dev/state";
    const ALL: [Self; 6] = [Self::Model, Self::History, Self::Forecast, Self::Denials, Self::Knowledge, Self::Rotation];

    /// The kind that these labels name. A later version may have others, which are left alone.
    pub fn of(labels: &Labels) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| labels.get(Self::LABEL).is_some_and(|name| name == kind.name()))
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::History => "history",
            Self::Forecast => "forecast",
            Self::Denials => "denials",
            Self::Knowledge => "knowledge",
            Self::Rotation => "rotation",
        }
    }

    /// The blob in `map`, if this version can read it.
    pub fn open(self, map: &ConfigMap) -> anyhow::Result<&[u8]> {
        let blob = blob(map);
        match self {
            Self::Model => _ = Model::from_bytes(blob)?,
            Self::History => History::default().import(blob)?,
            Self::Forecast => _ = Watch::load(blob)?,
            Self::Denials => Docket::default().import(blob)?,
            Self::Knowledge => _ = Knowledge::from_bytes(blob)?,
            Self::Rotation => _ = Ledger::from_bytes(blob)?,
        }
        // Not every format would notice a changed byte. The first ConfigMaps had no checksum.
        let is_intact = map.annotations().get(CHECKSUM).is_none_or(|it| *it == checksum(blob, &notes(map)));
        ensure!(is_intact, "it has changed since it was written");
        Ok(blob)
    }
}

pub fn blob(map: &ConfigMap) -> &[u8] {
    map.binary_data.as_ref().and_then(|data| data.get(KEY)).map_or(&[], |blob| &blob.0)
}

/// The annotations that were stored with a blob.
pub fn notes(map: &ConfigMap) -> Labels {
    map.annotations().clone().into_iter().filter(|(key, _)| key.starts_with(OWN) && key != CHECKSUM).collect()
}

/// `notes`, and a checksum of them and `blob`.
pub fn sealed(blob: &[u8], mut notes: Labels) -> Labels {
    notes.insert(CHECKSUM.into(), checksum(blob, &notes));
    notes
}

fn checksum(blob: &[u8], notes: &Labels) -> String {
    format!("{:.16x}", notes.values().fold(Sha256::new_with_prefix(blob), Digest::chain_update).finalize())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

    use super::*;

    fn stored() -> Vec<(Kind, ConfigMap)> {
        let list: serde_json::Value =
            serde_json::from_str(include_str!("../../../tests/fixtures/formats/state.json")).unwrap();
        let maps: Vec<ConfigMap> = serde_json::from_value(list["items"].clone()).unwrap();
        let first = |kind| maps.iter().find(|it| Kind::of(it.labels()) == Some(kind)).unwrap().clone();
        Kind::ALL.map(|kind| (kind, first(kind))).into()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_changed_byte_a_cut_or_a_lying_length_is_noticed_in_every_kind(at: Index, flip in 1..=255_u8) {
            for (kind, mut map) in stored() {
                let good = kind.open(&map).unwrap().to_vec();
                map.metadata.annotations = Some(sealed(&good, notes(&map)));
                prop_assert!(kind.open(&map).is_ok());
                let (before, after) = good.split_at(at.index(good.len()));
                // As a varint, this is a length of 2^56.
                let vast = [0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 1];
                let (flipped, rest) = ([after[0] ^ flip], &after[1..]);
                for bad in [[before, &flipped, rest], [before, &[], &[]], [before, &vast, rest]] {
                    map.binary_data.as_mut().unwrap().get_mut(KEY).unwrap().0 = bad.concat();
                    prop_assert!(kind.open(&map).is_err());
                }
            }
        }
    }
}
