//! A folder in which a test writes files and runs the binary.

use std::cell::RefCell;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const RESULTS: &str = "reports/latest/results.json";
pub const JUNIT: &str = "reports/latest/junit.xml";
/// Runs the scenario `s.toml` on the simulated machine `m.toml`.
pub const SIMULATE: &str = "run s.toml --simulate m.toml";

/// The folder that `.ci/carry` made, on a host that has no checkout.
fn carried() -> Option<PathBuf> {
    std::env::var_os("TB_SUITE_CARRIED").map(PathBuf::from)
}

pub fn project(path: &str) -> PathBuf {
    carried().unwrap_or(env!("CARGO_MANIFEST_DIR").into()).join(path)
}

fn binary() -> PathBuf {
    carried().map_or(env!("CARGO_BIN_EXE_tb-suite").into(), |folder| folder.join("tb-suite"))
}

/// A test `pair` with a run for each ordered pair of GPUs, and then `rest`.
pub fn pairs(rest: &str) -> String {
    let sweep = "sweep = { a = '{{ range(gpus) }}', b = '{{ range(gpus) }}' }\nwhere = 'a != b'";
    format!("[[test]]\nname = 'pair'\n{sweep}\ntransfers = '1 8 (G{{{{ a }}}}->G{{{{ a }}}}->G{{{{ b }}}})'\n{rest}\n")
}

pub fn fault(link: &str, rest: &str) -> String {
    format!("[[simulate.fault]]\nlink = '{link}'\n{rest}\n")
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value}"))
}

pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < Duration::from_secs(60), "never came true: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub struct Sandbox {
    folder: tempfile::TempDir,
    environment: RefCell<Vec<(String, String)>>,
}

pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap_or(-1), stdout, stderr }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// On either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no `{text}` in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// The ids in the output of `plan --json`.
    pub fn ids(&self) -> Vec<String> {
        list(&self.json()["runs"]).iter().map(|run| run["id"].as_str().unwrap().to_owned()).collect()
    }
}

impl Sandbox {
    /// `m.toml` is a machine of three GPUs, whose links carry 48 GB/s.
    pub fn new() -> Self {
        let parent = carried().map_or(env!("CARGO_TARGET_TMPDIR").into(), |_| std::env::temp_dir());
        let sandbox = Self { folder: tempfile::tempdir_in(parent).unwrap(), environment: RefCell::default() };
        sandbox.machine("");
        sandbox
    }

    pub fn with_scenario(text: &str) -> Self {
        let sandbox = Self::new();
        sandbox.write("s.toml", text);
        sandbox
    }

    /// The same machine, with these lines in its `[simulate]` table.
    pub fn machine(&self, simulate: &str) -> &Self {
        self.write("m.toml", format!("gpus = 3\n[simulate]\n{simulate}"))
    }

    pub fn set(&self, variable: &str, value: impl AsRef<Path>) -> &Self {
        self.environment.borrow_mut().push((variable.to_owned(), value.as_ref().display().to_string()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn edit_json(&self, name: &str, edit: impl FnOnce(&mut Value)) {
        let mut value: Value = serde_json::from_str(&self.read(name)).unwrap();
        edit(&mut value);
        self.write(name, value.to_string());
    }

    fn start_program(&self, program: &Path, arguments: &[String]) -> Child {
        let mut command = Command::new(program);
        // Tests that run in the background or under `nohup` would pass on that these signals are ignored.
        // SAFETY: `signal` may be called between fork and exec.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                libc::signal(libc::SIGHUP, libc::SIG_DFL);
                Ok(())
            });
        }
        command
            .args(arguments)
            .current_dir(self.folder.path())
            .env("PATH", format!("{}:{}", binary().parent().unwrap().display(), std::env::var("PATH").unwrap()))
            .env_remove("JENKINS_URL")
            .env("TB_SUITE_LOCK", self.path("turn"))
            .envs(self.environment.borrow().iter().cloned())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    /// `arguments` are split as a shell would.
    pub fn start(&self, arguments: &str) -> Child {
        self.start_program(&binary(), &shlex::split(arguments).unwrap())
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(self.start(arguments))
    }

    pub fn simulate(&self, flags: &str) -> Outcome {
        self.run(&format!("{SIMULATE} {flags}"))
    }

    /// With `tb-suite` on the path.
    pub fn start_shell(&self, script: &str) -> Child {
        self.start_program(Path::new("bash"), &["-c".to_owned(), script.to_owned()])
    }

    pub fn shell(&self, script: &str) -> Outcome {
        Outcome::of(self.start_shell(script))
    }

    /// Records five simulated rounds as `base.json`.
    pub fn record(&self) -> &Self {
        self.simulate("--repeat 5").exits(0);
        self.run(&format!("baseline save {RESULTS} --to base.json")).exits(0);
        self
    }

    pub fn results(&self) -> Value {
        serde_json::from_str(&self.read(RESULTS)).unwrap()
    }

    fn cases(&self) -> Vec<Value> {
        let results = self.results();
        [list(&results["runs"]), list(&results["checks"])].concat()
    }

    #[track_caller]
    pub fn case(&self, id: &str) -> Value {
        self.cases()
            .into_iter()
            .find(|case| case["id"] == id)
            .unwrap_or_else(|| panic!("no case {id} in {}", self.results()))
    }

    /// `verdict id` for each case that is not a plain pass.
    pub fn exceptions(&self) -> Vec<String> {
        let cases = self.cases().into_iter().filter(|case| case["verdict"] != "pass");
        cases.map(|case| format!("{} {}", case["verdict"].as_str().unwrap(), case["id"].as_str().unwrap())).collect()
    }

    /// Each JUnit case's name, with `passed` or the element that says otherwise.
    pub fn junit(&self) -> Vec<(String, String)> {
        let text = self.read(JUNIT);
        let document = roxmltree::Document::parse(&text).unwrap();
        let cases = document.descendants().filter(|node| node.has_tag_name("testcase")).map(|case| {
            let mut elements = case.children().map(|child| child.tag_name().name());
            let state = elements.find(|name| ["failure", "error", "skipped"].contains(name)).unwrap_or("passed");
            (case.attribute("name").unwrap().to_owned(), state.to_owned())
        });
        cases.collect()
    }

    #[track_caller]
    pub fn assert_reports_incomplete(&self) {
        assert_eq!(self.results()["complete"], false);
        assert!(self.junit().iter().any(|(_, state)| state == "error"));
    }
}
