//! Host files, rank files, host lists and `mpiexec`'s options. An input is a file's text, then arguments, each after a NUL.
#![no_main]
#![allow(dead_code, unused_imports, reason = "mpiexec is no library, so its modules are compiled here whole")]

#[path = "../../../runtime/launcher/src/binding/mod.rs"]
mod binding;
#[path = "../../../runtime/launcher/src/hosts.rs"]
mod hosts;
#[path = "../../../runtime/launcher/src/mapping/mod.rs"]
mod mapping;
#[path = "../../../runtime/launcher/src/options/mod.rs"]
mod options;
#[path = "../../../runtime/launcher/src/output.rs"]
mod output;
#[path = "../../../runtime/launcher/src/placement/mod.rs"]
mod placement;
#[path = "../../../runtime/launcher/src/proxy_command.rs"]
mod proxy_command;
#[path = "../../../runtime/launcher/src/ranges.rs"]
mod ranges;
#[path = "../../../runtime/launcher/src/scheduler/mod.rs"]
mod scheduler;

// The schedulers name these to start proxies, which no input here leads to.
mod callback {
    pub const LISTEN: &str = "";
    pub fn secret() -> crate::Result<()> {
        unreachable!()
    }
}
const VERSION: &str = "";

use hosts::{Host, MOST_RANKS};
use weft_fuzz::{FILE, assert_brief, within_memory, write_file};

type Result<T, E = String> = std::result::Result<T, E>;

/// A list of very many hosts is right, but slow. One of too many is not passed over.
fn is_slow(word: &str) -> bool {
    ranges::names(word, MOST_RANKS as usize).is_some() && ranges::names(word, 300).is_none()
}

/// No name is an option or means anything to a shell, each can be listed again, and limits are kept.
fn check(hosts: &[Host]) {
    for Host { name, slots, limit } in hosts {
        assert!(
            !name.starts_with('-')
                && !name.contains(|it: char| it <= ' ' || "\"'`$;&|<>()*?\\,".contains(it))
        );
        assert!([slots, limit].into_iter().flatten().all(|count| (1..=MOST_RANKS).contains(count)));
        let listed = if name.contains(':') { format!("[{name}]:2") } else { format!("{name}:2") };
        assert_eq!(
            hosts::parse_list(&listed),
            Ok(vec![Host { name: name.clone(), slots: Some(2), limit: None }])
        );
    }
    let room: u32 = placement::merge(hosts).iter().map(|host| host.limit.unwrap_or(MOST_RANKS).min(9)).sum();
    assert_eq!(placement::Placement::default().add(9, hosts).is_ok(), room >= 9);
}

fn read_hosts(text: &str) {
    let listed = (!is_slow(text)).then(|| hosts::parse_list(text));
    for result in [hosts::read_file(FILE.as_ref())].into_iter().chain(listed) {
        result.map_or_else(|message| assert_brief(&message), |hosts| check(&hosts));
    }
    let rank_file = mapping::rank_file::RankFile::read(FILE.as_ref());
    let placed = rank_file.and_then(|file| file.hosts(file.lines.len(), &hosts::alone(), false));
    placed.map_or_else(|message| assert_brief(&message), |hosts| check(&hosts));
    assert!(hosts::slot_counts(text, 5).is_none_or(|counts| counts.len() == 5 && !counts.contains(&0)));
}

/// A job has a program or is a restart, and every program has a name.
fn read_options(arguments: Vec<String>, file: &str) {
    let in_file: Vec<_> = file.lines().flat_map(shlex::split).flatten().collect();
    // With no slash, a word can name no file but ours.
    let is_unfit = |word: &String| {
        word.contains('/') || is_slow(word) || word.split_once('=').is_some_and(|(_, value)| is_slow(value))
    };
    if arguments.iter().chain(&in_file).any(is_unfit) {
        return;
    }
    if let Ok(options::Request::Run(job)) = options::parse(arguments.into_iter().map(Into::into).collect()) {
        assert_eq!(job.programs.is_empty(), job.restart.is_some());
        assert!(job.programs.iter().all(|(_, command)| !command.is_empty()));
        check(&job.global.hosts);
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.split(|byte| *byte == 0);
    let file = parts.next().unwrap();
    write_file(file);
    let arguments: Vec<String> = parts.map(|word| String::from_utf8_lossy(word).into()).collect();
    let text = String::from_utf8_lossy(file);
    let text = text.trim_start_matches('\u{feff}');
    match arguments.is_empty() {
        true => within_memory(4, || read_hosts(text)),
        // They may name the file hundreds of times.
        false => within_memory(128, || read_options(arguments, text)),
    }
});
