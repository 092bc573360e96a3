//! What steering would save: today's pods, placed again by the learned scorer in the order in which they started.

use super::{Resident, Site};
use crate::placement::{Cluster, Error, Scorer};

/// A pod is placed again among this many nodes, so that the cost is not pods times nodes.
const GROUP: usize = 200;

/// The same nodes, had every covered pod been steered. Those that steering would not move stay where they are.
pub fn if_steered(mut sites: Vec<Site>, scorer: &Scorer) -> Result<Vec<Site>, Error> {
    sites.chunks_mut(GROUP).try_for_each(|group| steer(group, scorer))?;
    Ok(sites)
}

fn steer(sites: &mut [Site], scorer: &Scorer) -> Result<(), Error> {
    let (mut cluster, mut movers) = (Cluster::default(), Vec::<(usize, Resident)>::new());
    for (number, Site { host, residents, .. }) in sites.iter_mut().enumerate() {
        cluster.set_node(&host.name, host.room);
        movers.extend(residents.extract_if(.., |it| it.is_movable()).map(|it| (number, it)));
        residents.iter().for_each(|it| cluster.place(&it.uid, &it.pod, &host.name, it.since));
    }
    movers.sort_by(|(_, one), (_, other)| (one.since, &one.uid).cmp(&(other.since, &other.uid)));
    for (own, mover) in movers {
        let fitting: Vec<_> = (0..sites.len()).filter(|&number| sites[number].takes(&mover)).collect();
        let names: Vec<_> = fitting.iter().map(|&number| sites[number].host.name.as_str()).collect();
        let chosen = scorer.choose(&cluster, &mover.pod, &names, mover.since)?.map_or(own, |place| fitting[place]);
        cluster.place(&mover.uid, &mover.pod, &sites[chosen].host.name, mover.since);
        sites[chosen].residents.push(mover);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::placement::live::{Survey, fixtures::*};

    #[test]
    fn steering_is_credited_only_with_pods_that_could_be_elsewhere() {
        let homes = [home("a", json!({})), home("b", json!({}))];
        let pairs_if_steered = |change: fn(&mut Resident)| {
            let pod = |node: i64, home: usize| resident(&homes[home], &format!("{node}-{home}"), node);
            let mut census = census((0..8).map(|node| vec![pod(node, 0), pod(node, 1)]));
            census.sites.iter_mut().flat_map(|site| &mut site.residents).for_each(change);
            let sites = if_steered(census.sites, &Scorer::shipped().unwrap()).unwrap();
            assert_eq!(sites.iter().map(|site| site.residents.len()).sum::<usize>(), 16);
            Survey::of(&sites, at(9)).policies.get("p").map_or(0, |account| account.total.pairs())
        };
        assert!(pairs_if_steered(|_| ()) < 4);
        assert_eq!(pairs_if_steered(|it| Arc::make_mut(&mut it.demands).is_anchored = true), 8);
        assert_eq!(pairs_if_steered(|it| Arc::make_mut(&mut it.demands).nodes = Some(Vec::new())), 8);
    }
}
