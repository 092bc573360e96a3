//! Cuts a file into its lines that are not blank, in bounded memory.

use std::io::{BufRead, Read};

use bstr::ByteSlice;

use super::Error;

/// Only this many bytes of a line are read.
pub const MAX_RECORD: usize = 16 << 20;
/// The head ends after this many records, or with the one that passes this many bytes.
const HEAD: (usize, usize) = (20, 1 << 20);

/// A line of the file without its ending, and its number from 1.
pub struct Record {
    pub number: usize,
    pub bytes: Vec<u8>,
}

/// The records of a file.
pub struct Records<R> {
    file: R,
    number: usize,
}

impl<R: BufRead> Records<R> {
    pub fn new(file: R) -> Self {
        Self { file, number: 0 }
    }

    /// The first few, by which a format is known.
    pub fn head(&mut self) -> Result<Vec<Record>, Error> {
        let (mut head, mut size) = (Vec::new(), 0);
        while head.len() < HEAD.0
            && size < HEAD.1
            && let Some(bytes) = self.copy_line()?
        {
            if !is_blank(&bytes) {
                size += bytes.len();
                head.push(Record { number: self.number, bytes });
            }
        }
        Ok(head)
    }

    /// Hands all the rest to `each`, and returns the number of the last line.
    pub fn for_each<E: From<Error>>(mut self, mut each: impl FnMut(usize, &[u8]) -> Result<(), E>) -> Result<usize, E> {
        let mut offer = |number, line: &[u8]| if is_blank(line) { Ok(()) } else { each(number, line) };
        // Only the line that straddles two fills of the buffer is copied.
        while let Some(straddling) = self.copy_line()? {
            offer(self.number, &straddling)?;
            let buffer = self.file.fill_buf().map_err(Error::from)?;
            let whole = buffer.rfind_byte(b'\n').map_or(0, |last| last + 1);
            for line in ByteSlice::lines(&buffer[..whole]) {
                self.number += 1;
                offer(self.number, line)?;
            }
            self.file.consume(whole);
        }
        Ok(self.number)
    }

    fn copy_line(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let mut line = Vec::new();
        let length = self.file.by_ref().take(MAX_RECORD as u64).read_until(b'\n', &mut line)?;
        if line.pop_if(|last| *last == b'\n').is_some() {
            line.pop_if(|last| *last == b'\r');
        } else if self.number == 0 && line.trim_ascii().contains(&b'\r') {
            return Err(Error::CarriageReturns);
        } else if length == MAX_RECORD {
            self.file.skip_until(b'\n')?;
        }
        self.number += usize::from(length > 0);
        Ok((length > 0).then_some(line))
    }
}

pub fn is_blank(line: &[u8]) -> bool {
    line.trim_ascii_start().is_empty()
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn records_are_the_lines_wherever_the_buffer_ends(text in "([a ]{0,9}\r?\n){0,60}a{0,3}", buffer in 1..40usize) {
            let mut records = Records::new(BufReader::with_capacity(buffer, text.as_bytes()));
            let mut found: Vec<_> = records.head().unwrap().into_iter().map(|it| (it.number, it.bytes)).collect();
            let last = records.for_each(|number, line| {
                found.push((number, line.to_vec()));
                Ok::<_, Error>(())
            });
            let lines = (1..).zip(text.lines().map(Vec::from));
            prop_assert_eq!(found, lines.filter(|(_, line)| line.contains(&b'a')).collect::<Vec<_>>());
            prop_assert_eq!(last.unwrap(), text.lines().count());
        }
    }
}
