//! Histories: the file, the changes found in it, and the gate that it keeps. `benches/history.rs` has many seeds.

mod changes;
mod file;
mod gate;
pub mod made_up;

use serde_json::Value;

use self::made_up::{Factor, MadeUp, started};
use crate::sandbox::{RESULTS, Sandbox, list};

/// 24 cases, such as `s/pair[exe=D,a=0,b=1]`, on four GPUs.
const SUITE: &str = "[[test]]\nname = 'pair'\nsweep = { exe = ['G', 'D'], a = '{{ range(gpus) }}', b = '{{ range(gpus) }}' }\n\
                     where = 'a != b'\ntransfers = '1 8 (G{{ a }}->{{ exe }}{{ a }}->G{{ b }})'\n";
pub const ONE: &str = "s/pair[exe=D,a=0,b=1]";

/// Has the suite, and `template.db` with one run of it.
pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with_scenario(SUITE);
    sandbox.host("", "").simulate("").exits(0);
    sandbox.run(&format!("history add {RESULTS} --db template.db")).exits(0);
    sandbox
}

impl Sandbox {
    /// The host `n0`, with these keys and these lines of `[simulate]`.
    pub fn host(&self, keys: &str, simulate: &str) -> &Self {
        let gpus = if keys.contains("gpus") { "" } else { "gpus = 4" };
        self.write("m.toml", format!("name = 'n0'\n{gpus}\n{keys}\n[simulate]\n{simulate}"))
    }

    /// As `h.db`.
    pub fn make_up(&self, history: MadeUp, factor: Factor<'_>) -> &Self {
        history.write(&self.path("template.db"), &self.path("h.db"), factor).unwrap();
        self
    }

    /// Writes the last run's results as those of these nights, and returns the names of the files.
    fn dated(&self, nights: impl IntoIterator<Item = usize>) -> String {
        let mut results = self.results();
        let names = nights.into_iter().map(|night| {
            results["started"] = started(night).into();
            self.write(&format!("{night}.json"), results.to_string());
            format!("{night}.json ")
        });
        names.collect()
    }

    /// Runs the suite once, and adds that to `h.db` for each of these nights.
    pub fn add_nights(&self, nights: impl IntoIterator<Item = usize>) -> &Self {
        assert!(self.simulate("").code <= 1, "{}", self.read(RESULTS));
        self.run(&format!("history add {} --db h.db", self.dated(nights))).exits(0);
        self
    }

    #[track_caller]
    fn changes(&self, flags: &str, exit: i32) -> Vec<Value> {
        self.run(&format!("history report --db h.db {flags}")).exits(exit);
        list(&serde_json::from_str::<Value>(&self.read("reports/history/history.json")).unwrap()["changes"]).to_vec()
    }

    pub fn sql(&self, statements: &str) {
        rusqlite::Connection::open(self.path("h.db")).unwrap().execute_batch(statements).unwrap();
    }

    fn count(&self, table: &str) -> i64 {
        let db = rusqlite::Connection::open(self.path("h.db")).unwrap();
        db.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap()
    }

    #[track_caller]
    fn accept(&self, change: &Value, flags: &str) {
        let id = change["id"].as_str().unwrap();
        self.run(&format!("history accept {id} --db h.db --reason 'known' {flags}")).exits(0).says("h.db: accepted");
    }
}
