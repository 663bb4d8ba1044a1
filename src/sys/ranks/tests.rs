//! Whatever another rank sends, this one neither panics nor waits without end.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::communicator::Communicator;
use super::handshake::Handshake;
use super::message::Message;
use super::transport::Transport;
use super::*;

pub fn seeded() -> ProptestConfig {
    ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() }
}

/// Delivers one arrival at a time, and then nothing.
struct Script(VecDeque<(usize, Option<Vec<u8>>)>);

impl Transport for Script {
    fn send(&mut self, _: usize, _: Arc<Vec<u8>>) {}

    fn receive(&mut self, _: Duration) -> Vec<(usize, Option<Vec<u8>>)> {
        self.0.pop_front().into_iter().collect()
    }

    fn is_flushed(&self) -> bool {
        true
    }
}

fn communicator(own: usize, arrivals: impl IntoIterator<Item = (usize, Option<Vec<u8>>)>, patience: Duration) -> Ranks {
    let policy = WaitPolicy { patience, signals: Signals::default(), say: |_| {}, meeting_place: None };
    let (launch, transport) = (Launch { rank: own, ..Launch::default() }, Script(arrivals.into_iter().collect()));
    Ranks::over(Communicator::new(&launch, 3, Box::new(transport), Handshake::default(), policy))
}

fn handshake() -> Vec<u8> {
    serde_json::to_vec(&Handshake::default()).unwrap()
}

fn messages() -> impl Strategy<Value = Message> {
    let part = prop_oneof![
        Just(handshake()),
        Just(b"7".to_vec()),
        Just(b"[7,7,7]".to_vec()),
        Just(vec![b' '; 9000]),
        vec(any::<u8>(), 0..12)
    ];
    prop_oneof![
        1 => Just(Message::Heartbeat),
        1 => (0.0..9.0).prop_map(Message::Ping),
        1 => [0.0..9.0, 0.0..9.0].prop_map(Message::Pong),
        1 => (any::<u8>(), ".{0,9}").prop_map(|(code, why)| Message::Goodbye(code, why)),
        6 => part.prop_map(Message::Part),
    ]
}

/// Most are whole; some have a byte changed, or are cut short.
fn damaged_messages() -> impl Strategy<Value = Vec<u8>> {
    (messages(), 0..100usize, any::<u8>(), 0..200usize).prop_map(|(message, at, byte, length)| {
        let mut bytes = message.encode().to_vec();
        bytes.get_mut(at).into_iter().for_each(|old| *old = byte);
        bytes.truncate(length);
        bytes
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_message_reads_back(message in messages()) {
        prop_assert_eq!(Message::decode(&message.encode()), Some(message));
    }

    #[test]
    fn an_exchange_gives_a_value_for_each_rank_or_names_one(
        own in 0..3usize,
        arrivals in vec((0..4usize, proptest::option::weighted(0.95, damaged_messages())), 0..12),
    ) {
        let ranks = communicator(own, arrivals, Duration::from_millis(1));
        match ranks.reduce(7, |all| all) {
            Ok(all) => prop_assert_eq!(all.len(), 3),
            Err(error) => prop_assert!(format!("{error:#}").contains("rank "), "{error:#}"),
        }
        let code = ranks.leave(3, Some(&"é".repeat(5000)));
        prop_assert!(own > 0 || code == 3);
    }

    #[test]
    fn any_variables_give_a_rank_within_the_limit_or_an_error(values in vec("-?[0-9]{0,2}|[0-9]{30}|.{0,3}", 1..30)) {
        let lookup = |name: &str| values.get(name.len()).cloned();
        prop_assert!(Launch::from_variables(&lookup).map_or(0, |launch| launch.rank) < launch::MOST_RANKS);
    }
}

#[test]
fn parts_come_in_the_order_of_the_ranks_and_a_second_is_refused() {
    let part = |rank, bytes: &[u8]| (rank, Some(Message::Part(bytes.to_vec()).encode().to_vec()));
    let arrivals =
        [part(1, &handshake()), part(2, &handshake()), part(2, b"2"), part(1, b"1"), part(1, b"4"), part(1, b"5")];
    let ranks = communicator(0, arrivals, Duration::from_secs(60));
    assert_eq!(ranks.reduce(0, |all| all).unwrap(), [0, 1, 2]);
    assert_eq!(ranks.reduce(3, |all| all).unwrap_err().to_string(), "rank 1 () sent a message that makes no sense");
}

/// One end of a connection between two threads.
struct Wire(usize, Sender<Arc<Vec<u8>>>, Receiver<Arc<Vec<u8>>>);

impl Transport for Wire {
    fn send(&mut self, _: usize, message: Arc<Vec<u8>>) {
        self.1.send(message).ok();
    }

    fn receive(&mut self, wait: Duration) -> Vec<(usize, Option<Vec<u8>>)> {
        let first = self.2.recv_timeout(wait);
        first.into_iter().chain(self.2.try_iter()).map(|message| (1 - self.0, Some(message.to_vec()))).collect()
    }

    fn is_flushed(&self) -> bool {
        true
    }
}

#[test]
fn a_rank_0_that_is_at_work_keeps_answering_and_tells_its_time() {
    let [(to_first, at_first), (to_second, at_second)] = [(); 2].map(|()| channel());
    let [first, second] = [Wire(0, to_second, at_first), Wire(1, to_first, at_second)].map(|channel| {
        let policy =
            WaitPolicy { patience: LEAST_PATIENCE, signals: Signals::default(), say: |_| {}, meeting_place: None };
        let launch = Launch { rank: channel.0, ..Launch::default() };
        // Each clock counts from its own start.
        std::thread::sleep(Duration::from_millis(500) * channel.0 as u32);
        Ranks::over(Communicator::new(&launch, 2, Box::new(channel), Handshake::default(), policy))
    });
    let second = std::thread::spawn(move || {
        let sum: i32 = second.reduce(2, |_| 0).unwrap();
        second.synchronise().and_then(|()| second.reduce((), drop)).unwrap();
        (sum, second.time_and_offset_ms().1)
    });
    std::thread::sleep(LEAST_PATIENCE + LEAST_PATIENCE / 2);
    first.reduce(1, |all| all.iter().sum::<i32>()).unwrap();
    first.reduce((), drop).unwrap();
    let (sum, offset_ms) = second.join().unwrap();
    assert_eq!(sum, 3);
    assert!((offset_ms - first.time_and_offset_ms().1).abs() < 250.0);
}
