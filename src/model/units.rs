//! Sizes, rates, shares and latencies, as people write and read them.

use std::fmt;
use std::str::FromStr;

use crate::diagnostic::Diagnostic;

/// No buffer is this large, and sums of such sizes cannot overflow.
const LARGEST_SIZE: u64 = 1 << 44;
const SIZE_SUFFIXES: [(&str, u32); 4] = [("T", 40), ("G", 30), ("M", 20), ("K", 10)];

/// A number of bytes. Suffixes are binary, as in TransferBench.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Size(pub u64);

impl Size {
    /// The power of two that a unit such as `M`, `mb` or `MiB` stands for.
    pub fn shift_of(unit: &str) -> Option<u32> {
        let unit = unit.to_ascii_uppercase();
        if matches!(unit.as_str(), "" | "B" | "BYTES") {
            return Some(0);
        }
        let scales = |suffix| matches!(unit.strip_prefix(suffix), Some("" | "B" | "I" | "IB"));
        SIZE_SUFFIXES.into_iter().find(|(suffix, _)| scales(*suffix)).map(|(_, shift)| shift)
    }

    /// `1.5 GiB`: short rather than exact.
    pub fn rounded(self) -> String {
        match SIZE_SUFFIXES.into_iter().find(|(_, shift)| self.0 >> shift > 0) {
            Some((suffix, shift)) => {
                let tenths = (self.0 as f64 * 10.0 / (1u64 << shift) as f64).round() as u64;
                format!("{}.{} {suffix}iB", tenths / 10, tenths % 10)
            }
            None => format!("{} B", self.0),
        }
    }
}

impl FromStr for Size {
    type Err = Diagnostic;

    fn from_str(text: &str) -> Result<Self, Diagnostic> {
        const REMEDY: &str = "write bytes, or a number with K, M, G or T, such as `64M`";
        let (number, unit) = number_and_unit(text, "size", REMEDY)?;
        let shift = Self::shift_of(unit).ok_or_else(|| Diagnostic::new(format!("`{text}` is not a size"), REMEDY))?;
        let bytes = number * (1u64 << shift) as f64;
        if bytes > LARGEST_SIZE as f64 {
            let message = format!("`{text}` is over the limit of {} for a size", Size(LARGEST_SIZE));
            return Err(Diagnostic::new(message, "use a smaller size"));
        }
        if bytes.fract() != 0.0 {
            let message = format!("`{text}` is not a whole number of bytes");
            return Err(Diagnostic::new(message, "sizes are binary (1K is 1024); use a smaller unit"));
        }
        Ok(Self(bytes as u64))
    }
}

/// The shortest exact spelling: 1024K is `1M`.
impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match SIZE_SUFFIXES.into_iter().find(|(_, shift)| self.0 > 0 && self.0.trailing_zeros() >= *shift) {
            Some((suffix, shift)) => write!(f, "{}{suffix}", self.0 >> shift),
            None => write!(f, "{}", self.0),
        }
    }
}

/// GB/s (10^9 bytes a second), which is also what a bare number means.
pub fn parse_rate(text: &str) -> Result<f64, Diagnostic> {
    const REMEDY: &str = "write a rate in GB/s, such as `48` or `48 GB/s`; MB/s, TB/s and GiB/s work too";
    let (number, unit) = number_and_unit(text, "rate", REMEDY)?;
    let unit: String = unit.split_whitespace().collect();
    let lower = unit.to_ascii_lowercase();
    let amount = lower.strip_suffix("/s").or(lower.strip_suffix("/sec")).or(lower.strip_suffix("ps"));
    if let Some(prefix) = amount.filter(|_| unit.contains('b') || lower.contains("bit")).and_then(prefix_of_bits) {
        let remedy = format!(
            "for bytes, write `{number} {prefix}B/s`; for {number} {prefix}bit/s, write `{} {prefix}B/s`",
            number / 8.0
        );
        return Err(Diagnostic::new(format!("`{text}` could mean bits or bytes"), remedy));
    }
    match amount {
        None if unit.is_empty() => Ok(number),
        Some("kb") => Ok(number / 1e6),
        Some("mb") => Ok(number / 1e3),
        Some("gb") => Ok(number),
        Some("tb") => Ok(number * 1e3),
        Some("mib") => Ok(number * 2f64.powi(20) / 1e9),
        Some("gib") => Ok(number * 2f64.powi(30) / 1e9),
        Some("tib") => Ok(number * 2f64.powi(40) / 1e9),
        _ => Err(Diagnostic::new(format!("`{text}` is not a rate"), REMEDY)),
    }
}

/// `G` of `gb`, and `Gi` of `gibit`.
fn prefix_of_bits(amount: &str) -> Option<&'static str> {
    let prefix = ["b", "bit", "bits"].into_iter().find_map(|bits| amount.strip_suffix(bits))?;
    ["K", "M", "G", "T", "Mi", "Gi", "Ti"].into_iter().find(|known| known.eq_ignore_ascii_case(prefix))
}

/// A share under 100%, as a fraction.
pub fn parse_share(text: &str) -> Result<f64, Diagnostic> {
    const REMEDY: &str = "write a percentage under 100 with its sign, such as \"5%\"";
    match number_and_unit(text, "percentage", REMEDY)? {
        (number, "%") if number < 100.0 => Ok(number / 100.0),
        (_, "") => Err(Diagnostic::new(format!("`{text}` could be a fraction or a percentage"), REMEDY)),
        _ => Err(Diagnostic::new(format!("`{text}` is not a percentage under 100"), REMEDY)),
    }
}

/// As `parse_share`, but it may be 100% or more.
pub fn parse_percentage(text: &str) -> Result<f64, Diagnostic> {
    const REMEDY: &str = "write a percentage with its sign, such as \"50%\"";
    match number_and_unit(text, "percentage", REMEDY)? {
        (number, "%") => Ok(number / 100.0),
        _ => Err(Diagnostic::new(format!("`{text}` is not a percentage"), REMEDY)),
    }
}

/// Microseconds. The unit is required, because a bare number is a rate.
pub fn parse_latency(text: &str) -> Result<f64, Diagnostic> {
    const REMEDY: &str = "write a time with its unit, such as \"2.5 us\"; ns, ms and s work too";
    let (number, unit) = number_and_unit(text, "time", REMEDY)?;
    match unit.to_lowercase().as_str() {
        "ns" => Ok(number / 1e3),
        "us" | "usec" | "\u{b5}s" | "\u{3bc}s" => Ok(number),
        "ms" => Ok(number * 1e3),
        "s" => Ok(number * 1e6),
        _ => Err(Diagnostic::new(format!("`{text}` is not a time"), REMEDY)),
    }
}

fn number_and_unit<'a>(text: &'a str, what: &str, remedy: &str) -> Result<(f64, &'a str), Diagnostic> {
    let trimmed = text.trim();
    let unit = match nom::number::complete::recognize_float::<_, ()>(trimmed) {
        Ok((unit, _)) => unit,
        Err(_) => trimmed,
    };
    if unit.strip_prefix(',').is_some_and(|rest| rest.starts_with(|next: char| next.is_ascii_digit())) {
        let message = format!("the comma in `{text}` could mark decimals or thousands");
        return Err(Diagnostic::new(message, "write decimals with a point, and thousands with no separator"));
    }
    match trimmed[..trimmed.len() - unit.len()].parse::<f64>() {
        // The bound keeps the value finite in any unit.
        Ok(number) if number.is_sign_positive() && number < 1e100 => Ok((number, unit.trim_start())),
        Ok(number) if number.is_sign_negative() => {
            Err(Diagnostic::new(format!("the {what} `{text}` is negative"), remedy))
        }
        _ => Err(Diagnostic::new(format!("`{text}` is not a {what}: it needs a finite number"), remedy)),
    }
}

/// What a figure measures.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    GbPerS,
    Microseconds,
}

impl Unit {
    pub fn show(self, figure: f64) -> String {
        let decimals = if figure > 0.0 && figure < 1.0 { (2.0 - figure.log10().floor()).min(9.0) as usize } else { 2 };
        format!("{figure:.decimals$} {}", self.symbol())
    }

    /// A number that grows with speed, in proportion.
    pub fn speed(self, figure: f64) -> f64 {
        match self {
            Self::GbPerS => figure,
            Self::Microseconds => figure.recip(),
        }
    }

    pub fn symbol(self) -> &'static str {
        match self {
            Self::GbPerS => "GB/s",
            Self::Microseconds => "us",
        }
    }
}

pub fn gb_per_s(bytes: u64, milliseconds: f64) -> f64 {
    bytes as f64 / milliseconds / 1e6
}

/// `12.8%`, `5%`
pub fn percent(share: f64) -> String {
    format!("{}%", (share * 1000.0).round() / 10.0 + 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_mean_what_was_written() {
        let sizes = [("4096", 4096), ("4KB", 4096), ("1.5M", 3 << 19), ("64 MiB", 64 << 20), ("64\u{a0}m", 64 << 20)];
        for (text, bytes) in sizes {
            assert_eq!(text.parse::<Size>().unwrap(), Size(bytes), "{text}");
        }
        for text in ["", "M", "0x100", "-4", "1,5M", "0.3K", "4 GB/s", "99999T", "1e999", "nan"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
        assert_eq!([1 << 20, 3 << 19, 1000, 0].map(|bytes| Size(bytes).to_string()), ["1M", "1536K", "1000", "0"]);
    }

    #[test]
    fn rates_are_bytes_and_bits_are_refused() {
        for text in ["48", "48GB/s", "48 GB/S", "48 GBps", "48000 MB/s", "0.048 TB/s", " 48 GB / s "] {
            assert_eq!(parse_rate(text).unwrap(), 48.0, "{text}");
        }
        assert_eq!(parse_rate("1 GiB/s").unwrap(), 1.073741824);
        for text in ["48 Gb/s", "48 gb/s", "48 mb/sec", "48 gib/s", "48 Gbps", "48 gbps", "48 Gbit/s", "48 GBITS/S"] {
            assert!(parse_rate(text).unwrap_err().to_string().contains("bits or bytes"), "{text}");
        }
        assert!(parse_rate("43,65").unwrap_err().to_string().contains("comma"));
        for text in ["48 GB", "5%", "2 us", "inf", "NaN", "-1", "fast"] {
            assert!(parse_rate(text).is_err(), "{text}");
        }
    }

    #[test]
    fn shares_and_latencies_need_their_units() {
        assert_eq!(parse_share("12.5 %").unwrap(), 0.125);
        assert_eq!(parse_latency("1500ns").unwrap(), 1.5);
        assert!(parse_share("0.05").is_err() && parse_share("100%").is_err() && parse_latency("2").is_err());
    }
}
