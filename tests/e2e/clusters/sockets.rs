//! TransferBench's socket mode.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use super::{Job, LINES, RUN, assert_measured, stopped};
use crate::sandbox::{Outcome, Sandbox, list, wait_until};

#[test]
fn two_ranks_measure_together_and_the_first_reports() {
    let job = Job::new(2);
    let second = job.rank(1, "TB_SEND_USLEEP=100", &format!("{RUN} --out other"));
    Outcome::of(job.rank(0, "", RUN)).exits(0).says(&format!("TB_MASTER_ADDR={} TB_MASTER_PORT=29500", job.address));
    let second = Outcome::of(second).exits(0);
    assert_measured(&job);
    assert!(second.stdout.is_empty() && second.stderr.is_empty() && !job.path("other").exists());
    assert_eq!(list(&job.pair("", "machine --json --cpu-only").exits(0).json()["hosts"]).len(), 2);
}

#[test]
fn every_rank_exits_with_the_verdict_of_the_first() {
    let job = Job::new(2);
    job.write("s.toml", "[[test]]\nname = 't'\ntransfers = '1 1 (C0->C0->C0)'\nexpect.min = 1e6");
    job.pair("", "run s.toml --cpu-only --size 4K --retries 1").exits(1).says("R1C0->R1C0->R1C0");
    assert_eq!(list(&job.case("s/t")["attempts"]).len(), 2);
}

#[test]
fn a_fault_on_one_rank_names_it_and_costs_one_case() {
    let job = Job::new(2);
    job.write("s.cfg", format!("## huge\n-2 (R0C0 R0C0 N 1 4K) (R1C0 R1C0 N 1 15T)\n{LINES}"));
    job.pair("", RUN).exits(3).says("on rank 1 (").says("cannot allocate 15.0 TiB");
    assert_eq!(job.exceptions(), ["error s/huge"]);
}

#[test]
fn ranks_that_differ_are_refused() {
    let job = Job::new(2);
    job.write("other/s.cfg", LINES.replace("1 1", "1 2")).write("same/s.cfg", LINES);
    job.shell("mkdir bin; (cat \"$(command -v tb-suite)\"; echo) >bin/tb-suite; chmod +x bin/tb-suite").exits(0);
    let differences = [
        ("", RUN.replace("s.cfg", "other/s.cfg"), "has different scenarios", 2),
        ("", format!("{RUN} --option byte_offset=4"), "has different scenarios", 2),
        ("", format!("{RUN} --no-verify"), "has different flags", 2),
        ("PATH=bin", RUN.to_owned(), "runs a different binary", 2),
        ("", RUN.replace("s.cfg", "absent.cfg"), "absent.cfg", 3),
    ];
    for (variables, arguments, why, code) in differences {
        let second = job.rank(1, variables, &arguments);
        Outcome::of(job.rank(0, "", RUN)).exits(code);
        Outcome::of(second).exits(code).says(why);
        assert!(stopped(&job).starts_with("rank 1 (") && stopped(&job).contains(why), "{}", stopped(&job));
    }
    let second = job.rank(1, "", &format!("{} --option ib_gid_index=3", RUN.replace("s.cfg", "same/s.cfg")));
    Outcome::of(job.rank(0, "", RUN)).exits(0);
    Outcome::of(second).exits(0);
}

#[test]
fn only_the_first_rank_speaks_under_single_log() {
    let job = Job::new(2);
    let ranks = [0, 1].map(|rank| job.rank(rank, "TB_SINGLE_LOG=1", "run absent.cfg --cpu-only"));
    let [first, second] = ranks.map(|rank| Outcome::of(rank).exits(2));
    assert!(first.stderr.contains("absent.cfg") && second.stderr.is_empty());
}

#[test]
fn strangers_are_dropped_and_the_job_goes_on() {
    let job = Job::new(2);
    job.set("TB_SUITE_TOKEN", "secret").set("TB_MASTER_PORT", "29501");
    let (first, address) = (job.rank(0, "", RUN), (job.address.as_str(), 29501));
    wait_until("rank 0 listens", || TcpStream::connect(address).is_ok());
    let listeners = std::fs::read_to_string("/proc/net/tcp").unwrap();
    let own = u32::from_ne_bytes(job.address.parse::<std::net::Ipv4Addr>().unwrap().octets());
    assert!(listeners.contains(&format!("{own:08X}:{:04X} 00000000:0000 0A", address.1)));

    let nonsense = [&b""[..], b"GET / HTTP/1.1\r\n\r\n", b"\xff\xff\xff\xff", b"\x02\0\0\0{}", b"\x09\0\0\0{"];
    let _kept_open =
        nonsense.map(|bytes| TcpStream::connect(address).inspect(|mut stream| stream.write_all(bytes).unwrap()));
    for (variables, why) in
        [("TB_SUITE_TOKEN=guess", "TOKEN"), ("TB_SUITE_TOKEN=", "TOKEN"), ("TB_NUM_RANKS=3", "is 3")]
    {
        Outcome::of(job.rank(1, variables, RUN)).exits(2).says("refused rank 1").says(why);
    }
    let second = job.rank(1, "", RUN);
    Outcome::of(first).exits(0);
    Outcome::of(second).exits(0);
    assert_measured(&job);
    assert!(!job.read("reports/latest/results.json").contains("secret"));
}

#[test]
fn without_a_token_the_secret_is_a_private_file_that_never_crosses_the_network() {
    let job = Job::new(2);
    let (first, address) = (job.rank(0, "", RUN), (job.address.as_str(), 29500));
    wait_until("rank 0 listens", || TcpStream::connect(address).is_ok());
    let token = job.read("home/.config/tb-suite/token");
    assert_eq!(job.shell("stat -c %a home/.config/tb-suite/token").stdout, "600\n");

    let zeros = [0u8; 32];
    let request = serde_json::json!({ "tb_suite_rank": 1, "count": 2, "nonce": zeros, "proof": zeros }).to_string();
    let (mut stranger, mut heard) = (TcpStream::connect(address).unwrap(), Vec::new());
    stranger.write_all(&[&(request.len() as u32).to_le_bytes(), request.as_bytes()].concat()).unwrap();
    stranger.read_to_end(&mut heard).unwrap();
    let heard = String::from_utf8_lossy(&heard);
    assert!(heard.contains("Refused") && !heard.contains(token.trim()), "{heard}");
    Outcome::of(job.rank(1, "HOME=$PWD/other", RUN)).exits(2).says("goes by ~/.config/tb-suite/token");

    let second = job.rank(1, &format!("TB_SUITE_TOKEN={}", token.trim()), RUN);
    Outcome::of(first).exits(0);
    Outcome::of(second).exits(0);
}

#[test]
fn a_rank_does_not_follow_a_first_that_lacks_the_secret() {
    let job = Job::new(2);
    let listener = TcpListener::bind((job.address.as_str(), 29500)).unwrap();
    let second = job.rank(1, "", &format!("{RUN} --timeout 1s"));
    let (mut stream, zeros) = (listener.accept().unwrap().0, [0u8; 32]);
    for message in [serde_json::json!(zeros), serde_json::json!({ "Welcome": zeros })].map(|value| value.to_string()) {
        stream.write_all(&[&(message.len() as u32).to_le_bytes(), message.as_bytes()].concat()).unwrap();
    }
    let mut heard = Vec::new();
    stream.read_to_end(&mut heard).unwrap();
    let request: serde_json::Value = serde_json::from_slice(&heard[4..]).expect("one request, and nothing more");
    assert_eq!(request["tb_suite_rank"], 1);
    drop(listener);
    Outcome::of(second).exits(3).says("rank 0 never arrived");
}

#[test]
fn under_legacy_a_rank_proves_its_arguments() {
    let (job, line) = (Job::new(2), "legacy --cpu-only s.cfg 4K");
    let first = job.rank(0, "", line);
    Outcome::of(job.rank(1, "", &line.replace("4K", "8K"))).says("goes by its binary and its arguments");
    let second = job.rank(1, "", line);
    Outcome::of(first).exits(0);
    Outcome::of(second).exits(0);
    assert!(!job.path("home").exists());
}

#[test]
#[ignore = "needs root, for a network and a hosts file of its own"]
fn a_name_that_is_loopback_on_the_first_rank_is_reached_at_its_real_address() {
    let job = Job::new(2);
    let script = format!(
        "set -e; mount --bind hosts /etc/hosts; ip link set lo up; ip address add 192.0.2.1/32 dev lo
        TB_RANK=1 TB_MASTER_ADDR=192.0.2.1 tb-suite {RUN} --timeout 30s &
        TB_MASTER_ADDR=node0 tb-suite {RUN} --timeout 30s; wait $!"
    );
    job.write("hosts", "127.0.0.1 localhost\n127.0.1.1 node0\n").write("script", script);
    job.shell("unshare --net --mount bash script").exits(0).says("TB_MASTER_ADDR=node0 ");
    assert_measured(&job);
}

#[test]
#[ignore = "needs root, for a network and a hosts file of its own"]
fn loopback_that_is_asked_for_stays_private() {
    let job = Job::new(2);
    job.write("hosts", "127.0.0.1 localhost localhost4\n");
    for name in ["127.0.0.1", "localhost", "localhost4"] {
        let script = format!(
            "mount --bind hosts /etc/hosts; ip link set lo up; TB_MASTER_ADDR={name} tb-suite {RUN} --timeout 1s"
        );
        job.write("script", script)
            .shell("unshare --net --mount bash -e script")
            .exits(3)
            .says("TB_MASTER_ADDR=127.0.0.1 ");
    }
}

#[test]
fn mistaken_variables_are_bad_input() {
    let sandbox = Sandbox::new();
    sandbox.write("s.cfg", LINES);
    for (variables, why) in [
        ("TB_NUM_RANKS=two", "TB_NUM_RANKS=\"two\""),
        ("TB_NUM_RANKS=5000", "from 0 to 4096"),
        ("TB_NUM_RANKS=2 TB_RANK=2", "from 0 to 1"),
        ("TB_RANK=1", "TB_NUM_RANKS is not"),
        ("TB_NUM_RANKS=2 TB_RANK=1", "set TB_MASTER_ADDR"),
        ("TB_NUM_RANKS=2 TB_MASTER_PORT=65536", "from 1 to 65535"),
        ("TB_NUM_RANKS=2 TB_MASTER_IFACE=absent0", "names no interface"),
        ("TB_NUM_RANKS=2 TB_MASTER_ADDR=0.0.0.0", "address of one host"),
        ("TB_NIC_FILTER='mlx5_('", "no regular expression"),
    ] {
        sandbox.shell(&format!("{variables} tb-suite {RUN}")).exits(2).says(why);
        assert!(stopped(&sandbox).contains(why));
    }
}

#[test]
fn ranks_on_one_host_share_a_turn_and_wait_for_another_job() {
    let job = Job::new(2);
    job.write("elsewhere/held", "");
    let rival = std::fs::File::open(job.path("elsewhere")).unwrap();
    rival.lock().unwrap();
    job.pair("TB_SUITE_LOCK=elsewhere", &format!("{RUN} --wait 200ms")).exits(3).says("kept the host of rank 1");
}

#[test]
fn ranks_change_sides_together() {
    let (job, flags) = (Job::new(2), "--against option:num_iterations=4 --max-regression 99% --repeat 3");
    job.pair("", &format!("{RUN} {flags}")).exits(0);
    for (side, samples) in [("attempts", 3), ("reference_attempts", 4)] {
        let case = job.case("s/all");
        assert!(list(&case[side]).len() >= 3);
        assert!(list(&case[side][2]["samples_ms"]).iter().all(|of_rank| list(of_rank).len() == samples));
    }
    let alone = job.rank(1, "", RUN);
    Outcome::of(job.rank(0, "", &format!("{RUN} --against env:A=1"))).exits(2).says("has different flags");
    Outcome::of(alone).exits(2);
}

#[test]
fn the_traffic_of_rank_0_grows_no_faster_than_the_ranks() {
    let bytes_for_each = |ranks: usize| {
        let (job, run) = (Job::new(ranks), "run s.cfg --cpu-only --size 4K --option num_iterations=30");
        job.write("s.cfg", "1 1 (C0->C0->C0)");
        let first = job.rank(0, "", run);
        let (port, counter) = super::relay::start(&job.address, 29500, ranks - 1);
        let others: Vec<_> = (1..ranks).map(|rank| job.rank(rank, &format!("TB_MASTER_PORT={port}"), run)).collect();
        others.into_iter().chain([first]).for_each(|rank| _ = Outcome::of(rank).exits(0));
        let transfers = job.results()["runs"][0]["transfers"].clone();
        assert_eq!(list(&transfers).iter().filter(|transfer| list(&transfer["samples_ms"]).len() == 30).count(), ranks);
        counter.join().unwrap() / (ranks as u64 - 1)
    };
    let (few, many) = (bytes_for_each(3), bytes_for_each(12));
    assert!(many < few * 3 / 2, "{few} bytes for each of 3 ranks, and {many} for each of 12");
}
