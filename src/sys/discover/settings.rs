//! Variables and kernel parameters that may change a figure. Results are passed around, so no secret may be among them.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::missing::VISIBILITY_VARIABLES;
use crate::model::joined;
use crate::model::machine::Software;
use crate::model::runtime_settings::{WITHHELD, is_known};
use crate::sys::sysfs;

const PREFIXES: [&str; 4] = ["HSA_", "HIP_", "ROCR_", "GPU_"];
const OTHER_VARIABLES: [&str; 3] = ["HIPFILE_ALLOW_COMPAT_MODE", "HIPFILE_FORCE_COMPAT_MODE", "ROC_P2P_SDMA_SIZE"];
const LONGEST_VALUE: usize = 512;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is a constant")
}

static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "(?i)key|token|secret|passw|passphrase|credential|auth|cookie|cert|licen[cs]e|private|session|webhook\
         |(^|[_.-])(pass|pwd?|pat|pin|jwt|sas|dsn|cred|creds)($|[_.-])",
    )
});
/// Numbers, masks, lists, words and paths. That leaves no room for an address with a password, or for JSON.
static PLAIN_VALUE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[\w .,:;+=/-]*$"));
/// A long run of letters and digits is a token, unless it is a mask.
static LONG_WORD: LazyLock<Regex> = LazyLock::new(|| pattern("[[:alnum:]]{20,}"));
static MASK: LazyLock<Regex> = LazyLock::new(|| pattern("^0[xX][[:xdigit:]]+$"));
static UUID: LazyLock<Regex> = LazyLock::new(|| pattern("[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}"));
/// These say where one host boots from, and what it is called.
static OF_THIS_HOST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(BOOT_IMAGE|BOOTIF|initrd|root|resume|ip|nfsroot|netroot|hostname|ds|url|ks|(rd|inst|systemd|ignition)\..*)$",
    )
});

fn is_setting(name: &str, value: &str) -> bool {
    let holds_secret = value.split_once('=').is_some_and(|_| SECRET_NAME.is_match(value));
    let is_opaque = UUID.is_match(value) || LONG_WORD.find_iter(value).any(|word| !MASK.is_match(word.as_str()));
    let is_plain = value.len() <= LONGEST_VALUE && PLAIN_VALUE.is_match(value) && !value.contains("://");
    is_plain && !is_opaque && !holds_secret && !SECRET_NAME.is_match(name)
}

/// An empty visibility variable is kept, because a GPU runtime may then hide every GPU.
fn recorded_variables(all: impl Iterator<Item = (String, String)>) -> Software {
    let recorded = all.filter_map(|(name, value)| {
        if VISIBILITY_VARIABLES.contains(&name.as_str()) {
            return Some((name, value));
        }
        let is_ours =
            PREFIXES.iter().any(|prefix| name.starts_with(prefix)) || OTHER_VARIABLES.contains(&name.as_str());
        let recorded = if is_known(&name) { value.trim() } else { WITHHELD };
        (is_ours && !value.trim().is_empty()).then(|| (name, recorded.to_owned()))
    });
    recorded.collect()
}

pub fn variables() -> Software {
    let all = std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    recorded_variables(all)
}

/// What follows `--` is for the first process, and not for the kernel.
fn recorded_parameters(line: &str) -> String {
    let parameters = shlex::split(line).unwrap_or_default().into_iter().take_while(|parameter| parameter != "--");
    let recorded = parameters.filter(|parameter| {
        let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
        !OF_THIS_HOST.is_match(name) && is_setting(name, value)
    });
    joined(recorded, " ")
}

pub fn kernel_command_line() -> Option<String> {
    sysfs::text("/proc/cmdline").map(|line| recorded_parameters(&line))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_recorded_and_secrets_are_not() {
        let settings = [
            ("GPU_MAX_HW_QUEUES", "8"),
            ("HIP_PATH", "/opt/rocm-7.2.0"),
            ("HIP_VISIBLE_DEVICES", ""),
            ("HSA_CU_MASK", "0:0-31;1:0xffffffffffffffffffffffff"),
            ("HSA_NO_SCRATCH_RECLAIM", "1"),
            ("HSA_OVERRIDE_GFX_VERSION", "9.4.2"),
            ("ROCR_VISIBLE_DEVICES", "GPU-8932f937d72c4106"),
            ("ROC_P2P_SDMA_SIZE", "1024"),
        ];
        let unknown = [
            ("GPU_CLOUD_API_KEY", "1"),
            ("GPU_FARM_PASS", "hunter2"),
            ("HIP_CI_TOKEN", "abc"),
            ("GPU_BROKER", "https://broker.example/t/1"),
            ("GPU_LOGIN", "ann:hunter2@db"),
            ("GPU_POOL", "xyz_16C7e42F292c6912E7710c838347Ae178B4a"),
            ("GPU_LEASE", "8932f937-d72c-4106-c12f-20bd9faed9f6"),
            ("GPU_DATABASE", "host=db password=hunter2"),
            ("GPU_SLACK", "xoxb-1234-5678"),
            ("HSA_NEW_SETTING", "1"),
        ];
        let left_out = [("HSA_XNACK", " "), ("HOME", "/root")];
        let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
        let expected = settings.into_iter().chain(unknown.map(|(name, _)| (name, "set"))).map(owned).collect();
        assert_eq!(recorded_variables(settings.into_iter().chain(unknown).chain(left_out).map(owned)), expected);
    }

    #[test]
    fn the_command_line_keeps_what_hosts_of_one_kind_share() {
        let line = "BOOT_IMAGE=/vmlinuz-6.8.0 root=UUID=1234 ro iommu=pt pci=realloc=off rd.iscsi.in=x \
                    agent.token=\"two words\" seed=http://10.0.0.1/a amdgpu.noretry=1 -- single";
        assert_eq!(recorded_parameters(line), "ro iommu=pt pci=realloc=off amdgpu.noretry=1");
    }
}
