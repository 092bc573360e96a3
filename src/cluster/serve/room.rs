//! The memory that all request bodies share.
//!
//! A body is charged for what has come, not for what was announced, and nobody waits for room: when there is none, the
//! body that has been arriving for longest is dropped. So a slow sender loses its place to a quick one.

use std::collections::BTreeMap;

use bytes::Bytes;
use parking_lot::Mutex;

/// An eighth of the room is kept for bodies up to this size, which nearly all reviews are.
const SMALL: usize = 64 << 10;

pub struct Room {
    size: usize,
    state: Mutex<State>,
}

struct State {
    /// The bytes of bodies that are arriving or are being answered.
    used: usize,
    /// By their number, and so by age.
    arriving: BTreeMap<u64, Vec<u8>>,
    arrivals: u64,
}

/// A body on its way in.
pub struct Arrival {
    room: &'static Room,
    number: u64,
    length: usize,
}

/// A body that is charged for until its last reader is done.
struct Whole(&'static Room, Vec<u8>);

impl Room {
    pub const fn new(size: usize) -> Self {
        Self { size, state: Mutex::new(State { used: 0, arriving: BTreeMap::new(), arrivals: 0 }) }
    }

    /// Begins a body that is announced to have `length` bytes.
    pub fn expect(&'static self, length: usize) -> Arrival {
        let mut state = self.state.lock();
        let number = state.arrivals;
        state.arrivals += 1;
        state.arriving.insert(number, Vec::new());
        Arrival { room: self, number, length }
    }
}

impl State {
    fn forget(&mut self, number: u64) {
        self.used -= self.arriving.remove(&number).map_or(0, |body| body.capacity());
    }
}

impl Arrival {
    /// None if the body has lost its place, or there is none to be had.
    pub fn add(&self, chunk: &[u8]) -> Option<()> {
        let Room { size, state } = self.room;
        let share = if self.length <= SMALL { *size } else { size - size / 8 };
        let state = &mut *state.lock();
        let (had, needed) = state.arriving.get(&self.number).map(|it| (it.capacity(), it.len() + chunk.len()))?;
        let capacity = if needed > had { self.length.min(2 * had).max(needed) } else { had };
        while capacity > had && state.used + capacity - had > share {
            let (&oldest, _) = state.arriving.range(..self.number).find(|(_, body)| !body.is_empty())?;
            state.forget(oldest);
        }
        let body = state.arriving.get_mut(&self.number)?;
        body.reserve_exact(capacity - body.len());
        body.extend_from_slice(chunk);
        state.used += body.capacity() - had;
        Some(())
    }

    /// None if the body has lost its place.
    pub fn finish(self) -> Option<Bytes> {
        let body = self.room.state.lock().arriving.remove(&self.number)?;
        Some(Bytes::from_owner(Whole(self.room, body)))
    }
}

impl Drop for Arrival {
    fn drop(&mut self) {
        self.room.state.lock().forget(self.number);
    }
}

impl AsRef<[u8]> for Whole {
    fn as_ref(&self) -> &[u8] {
        &self.1
    }
}

impl Drop for Whole {
    fn drop(&mut self) {
        self.0.state.lock().used -= self.1.capacity();
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    use super::*;

    fn sent(room: &'static Room, length: usize) -> Option<Arrival> {
        let arrival = room.expect(length);
        arrival.add(&vec![0; length]).map(|()| arrival)
    }

    #[test]
    fn the_slowest_sender_loses_its_place_to_a_new_one() {
        static ROOM: Room = Room::new(16 * SMALL);
        let [slowest, slow, new] = [(); 3].map(|()| sent(&ROOM, 7 * SMALL).unwrap());
        assert_eq!([slowest, slow, new].map(|it| it.finish().is_some()), [false, true, true]);
    }

    #[test]
    fn large_bodies_that_are_being_answered_leave_room_for_small_ones() {
        static ROOM: Room = Room::new(16 * SMALL);
        let answered = sent(&ROOM, 14 * SMALL).unwrap().finish().unwrap();
        assert!(sent(&ROOM, SMALL + 1).is_none() && sent(&ROOM, SMALL).is_some());
        drop(answered);
        assert!(sent(&ROOM, 14 * SMALL).is_some());
    }

    #[test]
    fn whatever_senders_do_the_room_is_never_overfull_and_all_is_given_back() {
        static ROOM: Room = Room::new(16 * SMALL);
        let (mut random, mut arrivals, mut whole) = (ChaCha8Rng::seed_from_u64(1), Vec::new(), Vec::new());
        for _ in 0..3000 {
            arrivals.push(ROOM.expect(random.random_range(0..4 * SMALL)));
            let index = random.random_range(0..arrivals.len());
            match random.random_range(0..8) {
                0 => drop(arrivals.swap_remove(index)),
                1 => whole.extend(arrivals.swap_remove(index).finish()),
                2 => drop(whole.pop()),
                _ => _ = arrivals[index].add(&vec![0; random.random_range(0..SMALL)]),
            }
            let arriving: usize = ROOM.state.lock().arriving.values().map(Vec::capacity).sum();
            assert!(arriving + whole.iter().map(Bytes::len).sum::<usize>() <= ROOM.size);
        }
        drop((arrivals, whole));
        assert_eq!(ROOM.state.lock().used, 0);
    }
}
