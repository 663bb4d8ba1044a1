//! The names that a scheduler has for its hosts. It often knows `n4.lab.example` as `n4`, and accepts no other spelling.

use std::collections::HashMap;

#[derive(Clone, Default)]
pub struct HostList {
    names: Vec<String>,
    /// Places in `names`, by the name in lower case.
    by_name: HashMap<String, usize>,
    /// The same, by the name without its domain.
    by_short_name: HashMap<String, usize>,
}

/// An IP address has no domain.
fn without_domain(name: &str) -> &str {
    let is_address = name.split('.').all(|part| part.parse::<u8>().is_ok());
    name.split_once('.').filter(|_| !is_address).map_or(name, |(short, _)| short)
}

impl HostList {
    /// Of names that differ only in case, the first stands.
    pub fn new(names: impl IntoIterator<Item = String>) -> Self {
        let mut list = Self::default();
        for name in names {
            let (lower, place) = (name.to_lowercase(), list.names.len());
            list.by_short_name.entry(without_domain(&lower).to_owned()).or_insert(place);
            if *list.by_name.entry(lower).or_insert(place) == place {
                list.names.push(name);
            }
        }
        list
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The listed name of this host. Either the list or the host may leave the domain out.
    pub fn find(&self, host: &str) -> Option<&str> {
        let host = host.to_lowercase();
        let place = self.by_name.get(&host).or(self.by_name.get(without_domain(&host)));
        place.or(self.by_short_name.get(&host)).map(|place| self.names[*place].as_str())
    }

    /// As `find`. A host that is not listed loses its domain if no listed name has one.
    pub fn spelling<'a>(&'a self, host: &'a str) -> &'a str {
        let has_no_domains = || !self.names.is_empty() && self.names.iter().all(|name| !name.contains('.'));
        self.find(host).unwrap_or_else(|| if has_no_domains() { without_domain(host) } else { host })
    }
}
