//! The `[simulate]` table of a machine file.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smart_default::SmartDefault;

use super::call::CallKind;
use super::joined;
use super::link::{Link, LinkClass};
use super::location::{Device, ExecutorKind};
use super::options::Options;
use super::units::{Size, parse_rate, parse_share};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, SmartDefault)]
#[serde(default, deny_unknown_fields)]
pub struct Simulation {
    #[default(1)]
    pub seed: u64,
    /// The standard deviation between attempts, and between samples.
    #[serde(deserialize_with = "read_share", serialize_with = "write_share")]
    pub noise: f64,
    /// Gives the noise the heavy tails of Student's t distribution, at the same standard deviation.
    #[serde(deserialize_with = "degrees_of_freedom", skip_serializing_if = "Option::is_none")]
    pub degrees_of_freedom: Option<u8>,
    /// The standard deviation of a factor that all transfers share, and that wanders from round to round.
    #[serde(deserialize_with = "read_share", serialize_with = "write_share")]
    pub drift: f64,
    /// The share of attempts that something else on the host slows, and by how much.
    #[serde(deserialize_with = "read_share", serialize_with = "write_share")]
    pub burst_chance: f64,
    #[serde(deserialize_with = "read_share", serialize_with = "write_share")]
    #[default(0.2)]
    pub burst_drop: f64,
    /// Takes as many samples as a real attempt would, in place of ten.
    pub real_stopping: bool,
    pub bandwidth: Bandwidths,
    #[serde(deserialize_with = "positive")]
    #[default(2.0)]
    pub latency_us: f64,
    /// What every sample of a copy takes beside moving its bytes, which bends a size curve.
    #[serde(deserialize_with = "not_negative")]
    pub overhead_us: f64,
    /// What each call of the runtime takes beside moving its bytes.
    #[serde(deserialize_with = "positive")]
    #[default(8.0)]
    pub call_us: f64,
    pub rate: Vec<Rate>,
    pub fault: Vec<InjectedFault>,
}

/// GB/s of each transfer, by link class.
#[serde_with::apply(f64 => #[serde(deserialize_with = "rate")])]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Bandwidths {
    cpu: f64,
    host: f64,
    peer: f64,
    local: f64,
    nic: f64,
    storage: f64,
}

impl Default for Bandwidths {
    fn default() -> Self {
        Self { cpu: 25.0, host: 55.0, peer: 48.0, local: 2000.0, nic: 45.0, storage: 6.0 }
    }
}

impl Bandwidths {
    pub fn of(&self, class: LinkClass) -> f64 {
        match class {
            LinkClass::Cpu => self.cpu,
            LinkClass::Host => self.host,
            LinkClass::Peer => self.peer,
            LinkClass::Local => self.local,
            LinkClass::Nic => self.nic,
            LinkClass::Storage => self.storage,
        }
    }
}

/// Refines the rate of the copies that have all the traits which it names.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rate {
    pub class: Option<LinkClass>,
    /// Letters of executors.
    #[serde(default, deserialize_with = "executors", skip_serializing_if = "String::is_empty")]
    pub exe: String,
    pub sources: Option<usize>,
    pub destinations: Option<usize>,
    /// The rated GB/s of the link, where links of one class differ.
    pub peak: Option<f64>,
    /// The letter of the first source, or of the first destination if there is no source.
    pub memory: Option<char>,
    pub subexecs: Option<u32>,
    /// The run has at least this many transfers.
    #[serde(default)]
    pub transfers: usize,
    /// Whether it is between partitions of one GPU.
    pub within_package: Option<bool>,
    #[serde(default)]
    pub options: Options,
    /// Takes the place of the class's rate, and of what earlier entries made of it.
    #[serde(default, deserialize_with = "optional_rate", skip_serializing_if = "Option::is_none")]
    pub gb_per_s: Option<f64>,
    /// Links differ for good, evenly from this much slower to this much faster.
    #[serde(default, deserialize_with = "read_share", serialize_with = "write_share")]
    pub spread: f64,
    #[serde(default = "one", deserialize_with = "positive")]
    pub factor: f64,
    /// The most GB/s that each sub-executor adds.
    #[serde(default = "unbounded", deserialize_with = "positive")]
    pub per_subexec: f64,
}

fn one() -> f64 {
    1.0
}

fn unbounded() -> f64 {
    f64::MAX
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum InjectedKind {
    Corrupt,
    Hang,
    Crash,
    Leak,
}

/// A fault on one `link`, on all that a `device` or a `switch` takes part in, or in some `calls` anywhere: a `factor` on the rate, a
/// `fade`, or a `kind` of mishap.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InjectedFault {
    pub link: Option<Link>,
    pub device: Option<Device>,
    pub switch: Option<String>,
    /// It narrows only the switch's uplinks, which the transfers that cross them share.
    #[serde(default, skip_serializing_if = "super::is_default")]
    pub uplinks: bool,
    pub factor: Option<f64>,
    /// The share of the rate that is lost, evenly, by the end of a burn-in.
    #[serde(default, deserialize_with = "read_share", serialize_with = "write_share")]
    pub fade: f64,
    /// In a burn-in, it strikes from this time on.
    pub after: Option<TimeOffset>,
    /// In a burn-in, it strikes each run once, in its first attempt from this time on.
    pub at: Option<TimeOffset>,
    /// It strikes only one attempt in so many.
    pub every: Option<std::num::NonZeroUsize>,
    /// While it strikes, its `device` reports this temperature, and that it throttles.
    pub celsius: Option<u8>,
    pub kind: Option<InjectedKind>,
    /// Absent, it strikes in every attempt.
    pub attempts: Option<Vec<std::num::NonZeroUsize>>,
    /// It spares this share of those attempts at random, which gives a link two speeds.
    #[serde(default, deserialize_with = "read_share", serialize_with = "write_share")]
    pub spares: f64,
    /// Letters of the executors that it strikes. Absent, all.
    #[serde(default, deserialize_with = "executors", skip_serializing_if = "String::is_empty")]
    pub exe: String,
    /// It strikes only these calls, alone or as steps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<CallKind>,
    /// It strikes only sizes within these bounds.
    pub from_size: Option<WrittenSize>,
    pub to_size: Option<WrittenSize>,
    /// It slows only one sample in so many, which gives a slow tail.
    pub every_sample: Option<std::num::NonZeroUsize>,
}

/// Written like `4096` or `"64K"`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct WrittenSize(#[serde(deserialize_with = "size")] pub u64);

impl InjectedFault {
    /// Its link, its device, its switch or its calls.
    pub fn place(&self) -> String {
        let place = self.link.map(|link| link.to_string()).or(self.device.map(|device| device.to_string()));
        place.or(self.switch.clone()).unwrap_or_else(|| joined(&self.calls, ", "))
    }
}

/// Written like `2h` or `90s`.
#[derive(
    Debug, Clone, Copy, PartialEq, derive_more::Display, serde_with::SerializeDisplay, serde_with::DeserializeFromStr,
)]
pub struct TimeOffset(humantime::Duration);

impl TimeOffset {
    pub fn seconds(self) -> f64 {
        self.0.as_secs_f64()
    }
}

impl std::str::FromStr for TimeOffset {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse().map(Self).map_err(|_| format!("`{text}` is not a time such as \"90s\" or \"2h\""))
    }
}

fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a number or text")]
    enum Written {
        Number(f64),
        Text(String),
    }
    Ok(match Written::deserialize(deserializer)? {
        Written::Number(number) => number.to_string(),
        Written::Text(text) => text,
    })
}

fn above_zero<E: Error>(number: f64) -> Result<f64, E> {
    if number > 0.0 && number.is_finite() { Ok(number) } else { Err(E::custom("expected a finite number above 0")) }
}

fn positive<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    above_zero(f64::deserialize(deserializer)?)
}

fn not_negative<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    f64::deserialize(deserializer).and_then(|number| if number == 0.0 { Ok(number) } else { above_zero(number) })
}

fn degrees_of_freedom<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u8>, D::Error> {
    let count = u8::deserialize(deserializer)?;
    if count > 2 {
        Ok(Some(count))
    } else {
        Err(D::Error::custom("expected 3 or more, since fewer have no standard deviation"))
    }
}

fn executors<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let letters = String::deserialize(deserializer)?;
    let kinds: Option<String> =
        letters.chars().map(|letter| Some(ExecutorKind::from_letter(letter)?.letter())).collect();
    kinds
        .filter(|kinds| !kinds.is_empty())
        .ok_or_else(|| D::Error::custom("expected executor letters, such as \"D\" or \"GT\""))
}

fn rate<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    above_zero(parse_rate(&text(deserializer)?).map_err(D::Error::custom)?)
}

fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    text(deserializer)?.parse().map(|Size(bytes)| bytes).map_err(D::Error::custom)
}

fn optional_rate<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    rate(deserializer).map(Some)
}

fn read_share<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    match text(deserializer)?.as_str() {
        "0" => Ok(0.0),
        share => parse_share(share).map_err(D::Error::custom),
    }
}

fn write_share<S: Serializer>(share: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{}%", share * 100.0))
}
