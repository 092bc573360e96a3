//! A scan as a map in the terminal: a row for each node, a column for each tenant.

use super::scan::{Node, Scan, Tenant};
use crate::cli::page::{Page, Text, Tone, count};

const LETTERS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
/// The indent, the column of pairs, and that of the other tenants.
const MARGINS: usize = 20;
const COLUMN: usize = 5;

/// The `top` most exposed nodes, and as many tenants as `width` has room for.
pub fn page(scan: &Scan, top: usize, width: Option<u16>) -> Page {
    let mut page = Page::default();
    let section = page.section(scan.focus.as_ref().map_or("Exposure".into(), |tenant| format!("Exposure of {tenant}")));
    section.fact("Nodes", format!("{} of the {} with tenants' pods are shared", scan.shared_nodes(), scan.nodes.len()));
    let pairs = format!("{} across tenants, {} past the attack time", scan.total.all, scan.total.launch);
    section.fact("Pod pairs", if scan.total.launch > 0 { Tone::Warning } else { Tone::Plain }.of(pairs));

    let nodes = &scan.nodes[..scan.nodes.len().min(top)];
    let longest = nodes.iter().map(|node| node.name.len()).max().unwrap_or(0);
    let room = width.map_or(usize::MAX, |width| usize::from(width).saturating_sub(longest + MARGINS) / COLUMN);
    let keyed: Vec<_> = LETTERS.chars().map(String::from).zip(&scan.tenants).take(room.max(1)).collect();
    let rest = scan.tenants.len() - keyed.len();

    let row = |node: &Node| {
        let tone = match node.pairs {
            pairs if pairs.launch > 0 => Tone::Bad,
            pairs if pairs.all > 0 => Tone::Warning,
            _ => Tone::Good,
        };
        let mut pods: Vec<_> = keyed.iter().map(|(_, it)| node.tenants.get(&it.name).copied().unwrap_or(0)).collect();
        pods.extend((rest > 0).then_some(node.tenants.values().sum::<u64>() - pods.iter().sum::<u64>()));
        let cells = pods.into_iter().map(|pods| if pods == 0 { "·".into() } else { tone.of(pods) });
        [Text::from(&node.name), node.pairs.all.to_string().into()].into_iter().chain(cells).collect()
    };
    let letters = keyed.iter().map(|(letter, _)| letter.as_str()).chain((rest > 0).then_some("REST"));
    let part =
        if nodes.len() < scan.nodes.len() { format!(" (the {} most exposed)", nodes.len()) } else { String::new() };
    let header = Vec::from_iter(["NODE", "PAIRS"].into_iter().chain(letters));
    page.table(format!("Pods by node and tenant{part}"), &header, nodes.iter().map(row));

    let legend = |(letter, Tenant { name, pairs, pods, shared_nodes }): &(String, &Tenant)| {
        let numbers = [pods, shared_nodes, &pairs.all].map(|number| number.to_string().into());
        [Text::from(letter)].into_iter().chain(numbers).chain([name.into()]).collect()
    };
    let title = if rest > 0 { format!("Tenants (REST is {})", count(rest, "other")) } else { "Tenants".into() };
    page.table(title, &["KEY", "PODS", "SHARED NODES", "PAIRS", "TENANT"], keyed.iter().map(legend));
    page
}
