//! Slurm's `topology.conf`, which says which leaf switch each host hangs on.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use nom::Offset;

use super::host_range::{self, MOST_NAMES};
use crate::diagnostic::{Diagnostic, Source};
use crate::input;
use crate::model::machine::Machine;

const EXAMPLE: &str = "write lines such as `SwitchName=leaf1 Nodes=gpu[01-16]`";
const KEYS: [&str; 6] = ["SwitchName", "BlockName", "Nodes", "Switches", "LinkSpeed", "BlockSizes"];

#[derive(Clone)]
pub struct Switches {
    source: Arc<Source>,
    of_hosts: HashMap<String, Vec<Arc<str>>>,
}

impl Switches {
    pub fn load(path: &Path) -> Result<Self, Diagnostic> {
        let source = input::read_written(path)?;
        let at = |word: &str| {
            let start = source.text.as_str().offset(word);
            source.span(start..start + word.len())
        };
        // Every entry begins with its name, so it does not matter where its lines are broken.
        let lines = source.text.split(['\n', '\r']).filter_map(|line| line.split('#').next());
        let words = lines.flat_map(|line| line.trim_end().trim_end_matches('\\').split_whitespace());
        let (mut of_hosts, mut switch, mut listed) = (HashMap::<String, Vec<Arc<str>>>::new(), None, 0);
        for word in words {
            let refusal = |message: String| Diagnostic::new(message, EXAMPLE).at(&at(word));
            let pair = word.split_once('=').map(|(key, value)| (key, value.trim_matches('"')));
            let (key, value) = pair
                .filter(|(_, value)| !value.is_empty())
                .ok_or_else(|| refusal(format!("`{word}` is not a key with a value")))?;
            let known = KEYS.into_iter().find(|known| known.eq_ignore_ascii_case(key));
            match known.ok_or_else(|| Diagnostic::unknown("key", key, KEYS).at(&at(key)))? {
                "SwitchName" | "BlockName" => switch = Some(Arc::<str>::from(value)),
                "Nodes" => {
                    let switch = switch.take().ok_or_else(|| refusal("these nodes follow no `SwitchName`".into()))?;
                    let hosts = host_range::expand(value).map_err(|why| refusal(format!("`{value}` {why}")))?;
                    listed += hosts.len();
                    if listed > MOST_NAMES {
                        return Err(refusal(format!("with these the file is over the limit of {MOST_NAMES} hosts")));
                    }
                    hosts.into_iter().for_each(|host| of_hosts.entry(host).or_default().push(switch.clone()));
                }
                _ => {}
            }
        }
        Ok(Self { source, of_hosts })
    }

    /// A host that is listed under several leaves, such as one for each rail, gets all their names as one.
    pub fn apply(&self, machine: &mut Machine) -> Result<(), Diagnostic> {
        for rank in 0..machine.hosts.len() {
            let name = machine.host_name(rank);
            let listed = self.of_hosts.get(&name).or_else(|| self.of_hosts.get(name.split('.').next()?));
            let switches = listed.ok_or_else(|| {
                let message = format!("no switch of this topology has the host `{name}`");
                Diagnostic::new(message, "add it to the `Nodes` of its leaf switch").at(&self.source.span(0..0))
            })?;
            machine.hosts[rank].switch = Some(switches.iter().unique().join("+").into());
        }
        Ok(())
    }
}
