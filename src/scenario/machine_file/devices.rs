//! Devices of one kind, given as a count or in full, and hosts, given by their names or in full.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::model::machine::Host;
use crate::scenario::host_range;

const MOST_DEVICES: u64 = 1024;

pub enum Devices<T> {
    Count(u32),
    Listed(Vec<T>),
}

/// By hand, because an untagged enum would lose the position and the cause of an error within a device.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for Devices<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct CountOrList<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for CountOrList<T> {
            type Value = Devices<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "a list of devices, or a count up to the limit of {MOST_DEVICES}")
            }

            fn visit_u64<E: de::Error>(self, count: u64) -> Result<Self::Value, E> {
                if count > MOST_DEVICES {
                    return Err(E::invalid_value(de::Unexpected::Unsigned(count), &self));
                }
                Ok(Devices::Count(count as u32))
            }

            fn visit_i64<E: de::Error>(self, count: i64) -> Result<Self::Value, E> {
                let count = count.try_into().map_err(|_| E::invalid_value(de::Unexpected::Signed(count), &self))?;
                self.visit_u64(count)
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(list)).map(Devices::Listed)
            }
        }

        deserializer.deserialize_any(CountOrList(PhantomData))
    }
}

pub enum Hosts {
    Named(Vec<String>),
    Listed(Vec<Host>),
}

impl<'de> Deserialize<'de> for Hosts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NamesOrList;

        impl<'de> Visitor<'de> for NamesOrList {
            type Value = Hosts;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list of hosts, or their names, such as \"gpu[01-16]\"")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Hosts, E> {
                host_range::expand(text.trim()).map(Hosts::Named).map_err(|why| E::custom(format!("this {why}")))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Hosts, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(list)).map(Hosts::Listed)
            }
        }

        deserializer.deserialize_any(NamesOrList)
    }
}

/// Puts what a file gives in place of `base`. A count drops the last of `base`, or adds those that `make` gives for an
/// index and the count.
pub fn replace<T>(base: &mut Vec<T>, given: Option<Devices<T>>, make: impl Fn(u32, u32) -> T) {
    match given {
        None => {}
        Some(Devices::Listed(devices)) => *base = devices,
        Some(Devices::Count(count)) => {
            base.truncate(count as usize);
            base.extend((base.len() as u32..count).map(|index| make(index, count)));
        }
    }
}
