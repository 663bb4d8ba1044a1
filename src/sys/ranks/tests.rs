//! Whatever another rank sends, this one neither panics nor waits without end.

use std::collections::VecDeque;
use std::rc::Rc;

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
    fn send(&mut self, _: usize, _: Rc<Vec<u8>>) {}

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
    Ranks(Some(Communicator::new(&launch, 3, Box::new(transport), Handshake::default(), policy).into()))
}

fn handshake() -> Vec<u8> {
    serde_json::to_vec(&Handshake::default()).unwrap()
}

fn messages() -> impl Strategy<Value = Message> {
    let part = prop_oneof![Just(handshake()), Just(b"7".to_vec()), vec(any::<u8>(), 0..12)];
    prop_oneof![
        1 => Just(Message::Heartbeat),
        1 => Just(Message::Ping),
        1 => (any::<u8>(), ".{0,9}").prop_map(|(code, why)| Message::Goodbye(code, why)),
        6 => vec(part, 0..4).prop_map(Message::Parts),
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
    fn a_message_reads_back_only_with_its_own_number_of_parts(message in messages(), count in 0..4usize) {
        let fits = !matches!(&message, Message::Parts(parts) if parts.len() != count);
        prop_assert_eq!(Message::decode(&message.encode(), count), fits.then_some(message));
    }

    #[test]
    fn a_gather_gives_a_value_for_each_rank_or_names_one(
        own in 0..3usize,
        arrivals in vec((0..4usize, proptest::option::weighted(0.95, damaged_messages())), 0..12),
    ) {
        let ranks = communicator(own, arrivals, Duration::from_millis(1));
        match ranks.gather(&7) {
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
    let part = |rank, bytes: &[u8]| (rank, Some(Message::Parts(vec![bytes.to_vec()]).encode().to_vec()));
    let arrivals =
        [part(1, &handshake()), part(2, &handshake()), part(2, b"2"), part(1, b"1"), part(1, b"4"), part(1, b"5")];
    let ranks = communicator(0, arrivals, Duration::from_secs(60));
    assert_eq!(ranks.gather(&0).unwrap(), [0, 1, 2]);
    assert_eq!(ranks.gather(&3).unwrap_err().to_string(), "rank 1 () sent a message that makes no sense");
}
