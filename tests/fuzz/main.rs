//! Every parser that the project wrote, on seeded mutants of valid samples: none may panic, hang or take much memory.
//!
//! `scripts/soak/fuzz` runs the same targets for longer. The webhooks' bodies are fuzzed in `tests/cluster/tenants`.

mod mutate;
mod stored;
mod text;

use std::{
    fs,
    io::{Read, Write},
    path::Path,
    sync::mpsc,
    thread,
    time::Duration,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use rustix::process::{Resource, Rlimit, setrlimit};

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(120);
/// For all targets together, with their threads' stacks. An allocation past it aborts the program.
const MEMORY: u64 = 4 << 30;

/// Gives `read` the samples, which it must take, and `cases` mutants. It tells whether it took its input.
fn fuzz(
    samples: impl IntoIterator<Item = impl Into<Vec<u8>>>,
    cases: u64,
    read: impl Fn(&[u8]) -> bool + Send + 'static,
) {
    setrlimit(Resource::Data, Rlimit { current: Some(MEMORY), maximum: Some(MEMORY) }).unwrap();
    let name = thread::current().name().unwrap().replace("::", "-");
    let latest = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("fuzz-{name}"));
    let ((inputs, given), (answer, answers)) = (mpsc::channel::<Vec<u8>>(), mpsc::channel());
    thread::spawn(move || given.iter().try_for_each(|input| answer.send(read(&input))));
    let takes = |input: Vec<u8>| {
        // Written first, since an abort leaves no time for it.
        fs::write(&latest, &input).unwrap();
        inputs.send(input).unwrap();
        answers.recv_timeout(PATIENCE).unwrap_or_else(|_| panic!("it panicked or hung on {}", latest.display()))
    };
    let samples: Vec<_> = samples.into_iter().map(Into::into).collect();
    samples.iter().for_each(|sample| assert!(takes(sample.clone()), "the sample in {} is refused", latest.display()));
    let taken = mutate::mutants(samples, cases).map(takes).filter(|&taken| taken).count();
    assert!(taken > 0, "no mutant got past the first check");
    fs::remove_file(latest).unwrap();
}

fn gunzip(packed: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    GzDecoder::new(packed).read_to_end(&mut plain).unwrap();
    plain
}

fn gzip(head: &[u8], plain: &[u8]) -> Vec<u8> {
    let mut packed = GzEncoder::new(head.to_vec(), Compression::none());
    packed.write_all(plain).and_then(|()| packed.finish()).unwrap()
}
