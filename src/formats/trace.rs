//! Reads and writes the two tables of a placement trace: nodes, and pods with their arrivals and durations.

use std::io::Read;

use foldhash::HashSet;
use serde::Serialize;

use super::table::{Error, Row, Table};
use crate::placement::{MAX_AMOUNT, Pod, Resources, Run};

/// Over 3,000 years: room for Unix times, and none for milliseconds taken for seconds.
const MAX_SECONDS: u64 = 100_000_000_000;
const NODE_COLUMNS: [&str; 3] = ["name", "cpu_milli", "memory_mib"];
const POD_COLUMNS: [&str; 7] = ["name", "tenant", "workload", "cpu_milli", "memory_mib", "arrival_s", "duration_s"];

/// Each node's name and what it can hold, in the file's order.
pub fn nodes(source: impl Read) -> Result<(Vec<String>, Vec<Resources>), Error> {
    let (table, [name, cpu, memory]) = read(source, NODE_COLUMNS)?;
    let mut seen = HashSet::default();
    let node = |row| {
        let text = word(row, name)?;
        if !seen.insert(text) {
            return Err(row.invalid(name, "is also an earlier node's"));
        }
        Ok((text.to_owned(), resources(row, cpu, memory)?))
    };
    table.rows().map(node).collect()
}

/// Each pod's name and run, in the file's order. Names may recur, as a StatefulSet's do.
pub fn pods(source: impl Read) -> Result<(Vec<String>, Vec<Run>), Error> {
    let (table, [name, tenant, workload, cpu, memory, arrival, duration]) = read(source, POD_COLUMNS)?;
    let pod = |row| {
        let (name, tenant) = (word(row, name)?, word(row, tenant)?);
        let pod = Pod {
            tenant: Some(tenant.into()),
            // Two tenants may each have a workload called `web`.
            workload: format!("{tenant:?}/{}", word(row, workload)?).into(),
            requests: resources(row, cpu, memory)?,
            threat: 1.0,
        };
        let seconds = |column| whole(row, column, MAX_SECONDS).map(|it| it as i64);
        Ok((name.to_owned(), Run { pod, arrival: seconds(arrival)?, duration: seconds(duration)? }))
    };
    table.rows().map(pod).collect()
}

/// The table that [`nodes`] reads.
pub fn write_nodes(nodes: &[(String, Resources)]) -> Vec<u8> {
    write(NODE_COLUMNS, nodes.iter().map(|(name, size)| (name, readable(size))))
}

/// The table that [`pods`] reads. A pod without a tenant has no row.
pub fn write_pods(pods: &[(String, Run)]) -> Vec<u8> {
    let rows = pods.iter().filter_map(|(name, Run { pod, arrival, duration })| {
        Some((name, pod.tenant.as_ref()?.to_string(), &pod.workload, readable(&pod.requests), arrival, duration))
    });
    write(POD_COLUMNS, rows)
}

fn readable(size: &Resources) -> [u64; 2] {
    [size.cpu_milli, size.memory_mib].map(|it| it.min(MAX_AMOUNT))
}

fn write<const N: usize>(header: [&str; N], mut rows: impl Iterator<Item = impl Serialize>) -> Vec<u8> {
    let mut table = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
    let written = table.write_record(header).and_then(|()| rows.try_for_each(|row| table.serialize(row)));
    written.ok().and_then(|()| table.into_inner().ok()).expect("rows match their header, and memory takes any")
}

fn read<const N: usize>(source: impl Read, names: [&str; N]) -> Result<(Table, [usize; N]), Error> {
    let table = Table::read(source, &names)?;
    let mut columns = [0; N];
    for (column, name) in columns.iter_mut().zip(names) {
        *column = table.column(name)?;
    }
    Ok((table, columns))
}

fn word(row: Row<'_>, column: usize) -> Result<&str, Error> {
    Some(row.text(column)).filter(|text| !text.is_empty()).ok_or_else(|| row.invalid(column, "is empty"))
}

fn resources(row: Row<'_>, cpu: usize, memory: usize) -> Result<Resources, Error> {
    Ok(Resources { cpu_milli: whole(row, cpu, MAX_AMOUNT)?, memory_mib: whole(row, memory, MAX_AMOUNT)? })
}

fn whole(row: Row<'_>, column: usize, most: u64) -> Result<u64, Error> {
    let number = row.number(column)?;
    if number.fract() != 0.0 || !(0.0..=most as f64).contains(&number) {
        return Err(row.invalid(column, &format!("is not a whole number from 0 to {most}")));
    }
    Ok(number as u64)
}
