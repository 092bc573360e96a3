//! The lines of one assigned log, whatever holds them.

use std::{io, path::PathBuf};

use super::{
    journal::Journal,
    tail::{Naming, Tail},
};
use crate::{
    cluster::protocol::{Assignment, Log, NodeLog, Position},
    formats::logs::Cri,
};

/// These log what pods do, which tenants decide, and not what the node does.
const RUNTIMES: [&[u8]; 6] = [b"kubelet", b"containerd", b"crio", b"dockerd", b"k3s", b"rke2"];

/// Where the node's logs are mounted.
#[derive(clap::Args)]
pub struct Folders {
    /// The kubelet's folder of pod logs.
    #[arg(long, default_value = "/var/log/pods")]
    pub log_dir: PathBuf,
    /// The folder under which the node's own var/log and run/log are.
    #[arg(long, default_value = "/host")]
    node_root: PathBuf,
}

pub enum Source {
    Container(Tail, Cri),
    Syslog(Tail),
    Journal(Journal),
}

impl Source {
    pub fn new(folders: &Folders, &Assignment { ref log, start, .. }: &Assignment) -> Self {
        let on_node = |path: &str| folders.node_root.join(path);
        let syslog = |names| Self::Syslog(Tail::new(on_node("var/log"), Naming::Syslog(names), start));
        match log {
            Log::Container(folder) => {
                Self::Container(Tail::new(folders.log_dir.join(folder), Naming::Kubelet, start), Cri::default())
            }
            Log::Node(NodeLog::Auth) => syslog(&["auth.log", "secure"]),
            Log::Node(NodeLog::Syslog) => syslog(&["syslog", "messages"]),
            Log::Node(NodeLog::Journal) => {
                Self::Journal(Journal::new(vec![on_node("var/log/journal"), on_node("run/log/journal")], start))
            }
        }
    }

    /// The bytes that wait to be read. The journal has a bound of its own.
    pub fn unread(&self) -> u64 {
        if let Self::Container(tail, _) | Self::Syslog(tail) = self { tail.unread() } else { 0 }
    }

    /// Gives `emit` each new line within `limit` bytes, and returns whether any were passed over.
    pub fn poll(&mut self, limit: u64, mut emit: impl FnMut(&[u8])) -> io::Result<bool> {
        match self {
            Self::Container(tail, cri) => tail.poll(limit, |record| cri.feed(record, &mut emit)),
            Self::Syslog(tail) => tail.poll(limit, |line| emit_own(syslog_program(line), line, &mut emit)),
            Self::Journal(journal) => journal.poll(|line| emit_own(line, line, &mut emit)),
        }
    }

    /// Changes when the container restarts.
    pub fn run(&self) -> u32 {
        if let Self::Container(tail, _) = self { tail.restarts() } else { 0 }
    }

    pub fn position(&self) -> Position {
        match self {
            Self::Container(tail, _) | Self::Syslog(tail) => tail.position(),
            Self::Journal(journal) => journal.position(),
        }
    }
}

fn emit_own(program: &[u8], line: &[u8], emit: &mut impl FnMut(&[u8])) {
    if !RUNTIMES.iter().any(|runtime| program.starts_with(runtime)) {
        emit(line);
    }
}

/// The tag, which is the first word that ends in a colon.
fn syslog_program(line: &[u8]) -> &[u8] {
    line.split(|&byte| byte == b' ').find(|word| word.ends_with(b":")).unwrap_or_default()
}
