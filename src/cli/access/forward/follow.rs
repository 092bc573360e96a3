//! A log file as one endless stream, across its rotations.
//!
//! Unlike the agent's tail it never skips ahead: a rotated file is held open until it is read out.

use std::{
    fs::File,
    io::{self, Read, Seek},
    os::unix::fs::MetadataExt,
    path::Path,
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::Duration,
};

const POLL: Duration = Duration::from_millis(100);

pub struct Follow {
    file: File,
    /// The files that have since taken its name.
    later: Receiver<File>,
    /// The first of them, once it is known that `file` gets no more.
    next: Option<File>,
}

impl Follow {
    /// Begins at the start of the file, once it is there.
    pub fn open(path: &Path) -> io::Result<Self> {
        while !path.try_exists()? {
            thread::sleep(POLL);
        }
        let file = File::open(path)?;
        let (found, later) = mpsc::channel();
        let (path, mut newest) = (path.to_owned(), file.try_clone()?);
        // On a thread of its own, since the reader may stand still for many rotations while the operator is down.
        thread::spawn(move || {
            loop {
                thread::sleep(POLL);
                let Ok(Some((file, copy))) = successor(&path, &newest) else { continue };
                newest = copy;
                if found.send(file).is_err() {
                    return;
                }
            }
        });
        Ok(Self { file, later, next: None })
    }
}

/// Two handles on the file at `path`, if it is another than `newest` and its writer has moved on to it.
fn successor(path: &Path, newest: &File) -> io::Result<Option<(File, File)>> {
    let file = File::open(path)?;
    let (found, known) = (file.metadata()?, newest.metadata()?);
    let is_new = found.len() > 0 && (found.dev(), found.ino()) != (known.dev(), known.ino());
    Ok(if is_new { Some((file.try_clone()?, file)) } else { None })
}

impl Read for Follow {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.file.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            if let Some(next) = self.next.take() {
                self.file = next;
            } else if self.file.metadata()?.len() < self.file.stream_position()? {
                // It was truncated in place.
                self.file.rewind()?;
            } else {
                match self.later.recv_timeout(POLL) {
                    Ok(next) => self.next = Some(next),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(stopped) => return Err(io::Error::other(stopped)),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, io::Write};

    use super::*;

    #[test]
    fn files_that_were_rotated_away_unread_are_read_in_order() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("audit.log");
        let mut writer = File::create(&path).unwrap();
        let mut follow = Follow::open(&path).unwrap();
        let (found, later) = mpsc::channel();
        let watched = std::mem::replace(&mut follow.later, later);
        for text in ["first ", "second "] {
            write!(writer, "{text}").unwrap();
            if text == "second " {
                found.send(watched.recv().unwrap()).unwrap();
            }
            fs::remove_file(&path).unwrap();
            write!(writer, "late ").unwrap();
            writer = File::create(&path).unwrap();
        }
        write!(writer, "third").unwrap();
        found.send(watched.recv().unwrap()).unwrap();
        let mut read = [0; 28];
        follow.read_exact(&mut read).unwrap();
        assert_eq!(&read, b"first late second late third");

        fs::write(&path, "new").unwrap();
        follow.read_exact(&mut read[..3]).unwrap();
        assert_eq!(&read[..3], b"new");
    }
}
