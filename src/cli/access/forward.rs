//! `wardkeep access forward`.

mod follow;

use std::{
    io::{self, BufReader},
    net::SocketAddr,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
    time::{Instant, sleep, timeout_at},
};

use self::follow::Follow;
use crate::{
    cli::{
        connection::{Connection, plain_in},
        installation::DEFAULT_HOME,
        output::warn,
    },
    cluster::Uplink,
    formats::{
        audit::{self, Digest},
        input,
    },
};

/// While this many events wait for the operator, no more are read.
const QUEUE: usize = 4096;
/// A batch is closed at this size, far under the operator's limit, or this long after its first event.
const BATCH_BYTES: usize = 256 << 10;
const GATHERING: Duration = Duration::from_millis(500);
const RETRY: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(10));

/// The arguments of `wardkeep access forward`.
#[derive(clap::Args)]
pub struct Arguments {
    /// Audit logs, plain or as EKS, GKE or AKS export them, perhaps gzipped; `-` is standard input.
    #[arg(required = true, value_name = "AUDIT")]
    logs: Vec<PathBuf>,
    /// Keep reading the last file as it grows and is rotated.
    #[arg(short, long)]
    follow: bool,
    /// A token for the audience `wardkeep`, of a ServiceAccount in the chart's `audit.forwarders`.
    #[arg(long, value_name = "FILE", default_value = "/var/run/wardkeep/token")]
    token_file: PathBuf,
    /// Where to call instead of the leading operator's pod, such as a forwarded port.
    #[arg(long, value_name = "IP:PORT")]
    address: Option<SocketAddr>,
    /// The namespace that Wardkeep is installed in.
    #[arg(short, long, default_value = DEFAULT_HOME)]
    namespace: String,
    #[command(flatten)]
    connection: Connection,
}

/// An `EventList`.
#[derive(Default, Serialize)]
struct Batch {
    items: Vec<Box<RawValue>>,
}

#[derive(Default)]
struct Tally {
    events: usize,
    sent: usize,
    damaged: usize,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let Arguments { logs, follow, token_file, address, namespace, connection } = arguments;
    let mut uplink = Uplink::new(&connection.client().await?, &namespace, token_file).through(address);
    let in_words = |error: anyhow::Error| error.downcast().map_or_else(|other| other, |it| plain_in(&namespace, it));
    // Nothing is read yet, so a mistake in the set-up can end the command. Later failures are waited out.
    uplink.post("audit", &Batch::default()).await.map_err(in_words).context("cannot forward to the operator")?;

    let (queue, queued) = mpsc::channel(QUEUE);
    let reader = std::thread::spawn(move || {
        logs.iter().enumerate().try_for_each(|(index, path)| {
            let follows = follow && index + 1 == logs.len() && path != Path::new("-");
            read(path, follows, &queue).with_context(|| format!("cannot read {}", path.display()))
        })
    });
    // As a container's first process, it would otherwise ignore the signal.
    let mut terminate = signal(SignalKind::terminate())?;
    let Tally { events, sent, damaged } = tokio::select! {
        tally = send(queued, &mut uplink) => tally,
        _ = terminate.recv() => bail!("stopped before the end of the input"),
    };
    reader.join().expect("reading does not panic")?;
    ensure!(damaged == 0, "{damaged} of the events could not be read; of the other {events}, {sent} were forwarded");
    eprintln!("Forwarded the {sent} of {events} events that the gate judges.");
    Ok(ExitCode::SUCCESS)
}

fn read(path: &Path, follows: bool, queue: &mpsc::Sender<Digest>) -> io::Result<()> {
    let each = |digest| {
        if let Digest::Damaged(cause) = &digest {
            let cause = cause.as_ref().map_or("a log service cut an event short".into(), ToString::to_string);
            warn(&format!("{}: {cause}", path.display()));
        }
        // The receiver goes only when the process does.
        _ = queue.blocking_send(digest);
    };
    if follows {
        if !path.exists() {
            warn(&format!("waiting for {} to appear", path.display()));
        }
        audit::digest(BufReader::new(Follow::open(path)?), each)
    } else {
        audit::digest(input::open(path)?, each)
    }
}

async fn send(mut queued: mpsc::Receiver<Digest>, uplink: &mut Uplink) -> Tally {
    let mut tally = Tally::default();
    while let Some(first) = queued.recv().await {
        let (mut batch, mut bytes, mut latest) = (Batch::default(), 0, None::<Timestamp>);
        let (mut next, due) = (Some(first), Instant::now() + GATHERING);
        while let Some(digest) = next.take() {
            tally.events += usize::from(!matches!(digest, Digest::Damaged(_)));
            match digest {
                Digest::Needed(event) => {
                    bytes += event.get().len();
                    batch.items.push(event);
                }
                Digest::Passed(at) => latest = latest.max(Some(at)),
                Digest::Damaged(_) => tally.damaged += 1,
            }
            if bytes < BATCH_BYTES {
                next = timeout_at(due, queued.recv()).await.ok().flatten();
            }
        }
        tally.sent += batch.items.len();
        batch.items.extend(latest.map(Digest::marker));
        deliver(&batch, uplink).await;
    }
    tally
}

/// Tries until it succeeds. The operator counts an event once, however often it comes.
async fn deliver(batch: &Batch, uplink: &mut Uplink) {
    let (mut pause, mut told) = (RETRY.0, None);
    while let Err(error) = uplink.post("audit", batch).await {
        let error = format!("{error:#}");
        if told.as_ref() != Some(&error) {
            warn(&format!("cannot forward, and will keep trying: {error}"));
        }
        told = Some(error);
        sleep(pause).await;
        pause = RETRY.1.min(pause * 2);
    }
    if told.is_some() {
        warn("forwarding again");
    }
}
