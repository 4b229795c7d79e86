//! Generated command lines and host files, planned by Weft and by the real launchers on the same synthetic hosts.
//!
//! The generators leave out what docs/placement.md lists as differences.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::process::{Command, Stdio};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use weft_topology::CpuSet;

use crate::binding::lists::List;

/// Sockets, NUMA nodes in a socket, cores in a node, and threads in a core.
const MACHINES: [[u32; 4]; 4] = [[2, 2, 2, 2], [2, 1, 6, 1], [1, 2, 4, 2], [4, 1, 4, 2]];

/// Each rank's host and processors, as far as a launcher shows them.
type Map = Vec<(String, Vec<u32>)>;

struct Case<'a> {
    random: &'a mut TestRng,
    machine: [u32; 4],
    folder: &'a Path,
    files: String,
    compares_hosts: bool,
    compares_binding: bool,
}

impl Case<'_> {
    fn number(&mut self, least: u32, most: u32) -> u32 {
        least + self.random.next_u32() % (most + 1 - least)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.number(0, choices.len() as u32 - 1) as usize]
    }

    fn cores(&self) -> u32 {
        self.machine[..3].iter().product()
    }

    fn processors(&self) -> u32 {
        self.cores() * self.machine[3]
    }

    fn file(&mut self, name: &str, lines: &[String]) -> String {
        let (path, text) = (self.folder.join(name), lines.join("\n") + "\n");
        std::fs::write(&path, &text).unwrap();
        self.files += &format!("  {name}: {text:?}\n");
        path.display().to_string()
    }

    /// Some of the numbers below `end`, in any order.
    fn some_of(&mut self, end: u32, count: u32) -> Vec<u32> {
        let mut left = Vec::from_iter(0..end);
        (0..count).map(|taken| left.swap_remove(self.number(0, end - taken - 1) as usize)).collect()
    }

    /// One program or two, with so many ranks in all.
    fn programs(&mut self, ranks: u32, program: &str) -> String {
        match self.number(0, 3) {
            0 if ranks > 1 => {
                let first = self.number(1, ranks - 1);
                format!("-n {first} {program} : -n {} {program}", ranks - first)
            }
            _ => format!("-n {ranks} {program}"),
        }
    }

    /// hwloc's description of [`CpuSet::synthetic`].
    fn synthetic(&self) -> String {
        let ([sockets, nodes, each, threads], cores) = (self.machine, self.cores());
        let numbers = joined((0..cores * threads).map(|at| at / threads + at % threads * cores), ",");
        format!("pack:{sockets} l3:{nodes} [numa] l2:{each} l1:1 core:1 pu:{threads}(indexes={numbers})")
    }

    fn run(&self, peer: &str, line: &str) -> String {
        let mut words = line.split_whitespace().peekable();
        let variables =
            Vec::from_iter(std::iter::from_fn(|| words.next_if(|it| it.starts_with(char::is_uppercase))));
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/lab/peer"));
        command.args([peer, "env", "-u", "PRTE_MCA_rmaps_default_mapping_policy"]).args(variables);
        command.args(["timeout", "60", "mpiexec"]).args(words).env("HWLOC_SYNTHETIC", self.synthetic());
        let mut runs = (0..5).map(|_| command.stdin(Stdio::null()).output().unwrap());
        // Hydra now and then fails, with part of the output, when its ranks end at once.
        let ran = runs.find(|ran| peer != "mpich" || ran.status.success());
        ran.map(|ran| String::from_utf8_lossy(&ran.stdout).into()).unwrap_or_default()
    }
}

fn joined(items: impl IntoIterator<Item = impl ToString>, between: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(between)
}

fn numbers(list: &str) -> Vec<u32> {
    List::parse(list).unwrap().iter().collect()
}

/// A line that the peer refuses shows nothing, so at least `least` of them must have been compared.
fn compare(lines: usize, least: usize, generate: fn(&mut Case) -> String, ask: fn(&Case, &str) -> Map) {
    let (folder, topologies) = (tempfile::tempdir().unwrap(), MACHINES.map(CpuSet::synthetic));
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[16; 32]);
    let (mut compared, mut bound, mut differences) = (0, 0, Vec::new());
    for (&machine, topology) in MACHINES.iter().zip(&topologies).cycle().take(lines) {
        let (random, folder) = (&mut random, folder.path());
        let mut case = Case {
            random,
            machine,
            folder,
            files: String::new(),
            compares_hosts: true,
            compares_binding: true,
        };
        let line = generate(&mut case);
        let theirs = ask(&case, &line);
        if theirs.is_empty() {
            continue;
        }
        let show = |map: Map| {
            let rank = |(host, processors): (String, Vec<u32>)| {
                let processors = case.compares_binding.then(|| crate::binding::lists::show(&processors));
                format!("{}:{}", if case.compares_hosts { &host } else { "" }, processors.unwrap_or_default())
            };
            joined(map.into_iter().map(rank), " ")
        };
        let (ours, theirs) =
            (super::plan(&line, |_| topology.clone()).map_or_else(|why| why, show), show(theirs));
        if ours != theirs {
            differences.push(format!("{machine:?} {line}\n{}  Weft: {ours}\n  peer: {theirs}", case.files));
        }
        compared += 1;
        bound += usize::from(case.compares_binding);
    }
    println!("compared {compared} of {lines} command lines, {bound} of them with their binding");
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
    assert!(compared >= least, "the peer placed only {compared}");
}

/// Returns the option, and the slots in all. If it `interleaves`, a host may come again after another.
fn hydra_hosts(case: &mut Case, file_option: &str, interleaves: bool) -> (String, u32) {
    let entry = |case: &mut Case| {
        (case.pick(&["a", "b", "c", "d"]), case.pick(&[None, None, Some(2), Some(3), Some(5)]))
    };
    let mut entries = Vec::from_iter((0..case.number(1, 6)).map(|_| entry(case)));
    if !interleaves {
        entries.sort_by_key(|(name, _)| *name);
    }
    let slots = entries.iter().map(|(_, slots)| slots.unwrap_or(1)).sum();
    let write =
        |(name, slots): &(&str, Option<u32>)| slots.map_or(name.to_string(), |it| format!("{name}:{it}"));
    let lines = Vec::from_iter(entries.iter().map(write));
    match case.number(0, 2) {
        0 if file_option == "-f" => (format!("-hosts {}", lines.join(",")), slots),
        _ => (format!("{file_option} {}", case.file("hosts", &lines)), slots),
    }
}

fn hydra_line(case: &mut Case) -> String {
    case.compares_binding = case.number(0, 2) > 0;
    let (mut hosts, slots) = hydra_hosts(case, "-f", !case.compares_binding);
    if let Some(file) = hosts.strip_prefix("-f ").filter(|_| case.number(0, 4) == 0) {
        hosts = format!("HYDRA_HOST_FILE={file}");
    }
    let spread = case.pick(&["", "", "", "-ppn 1", "-ppn 2", "-ppn 7"]);
    let units = [
        "hwthread",
        "hwthread:2",
        "core",
        "core:2",
        "core:3",
        "l2cache",
        "l3cache",
        "numa",
        "socket",
        "machine",
    ];
    let binding = match case.number(1, 9) {
        _ if !case.compares_binding => String::new(),
        1 => format!("-bind-to {}", case.pick(&["rr", "none"])),
        2 => {
            let set = |case: &mut Case| joined(case.some_of(12, 2), "+") + case.pick(&["", "", "x2", "+4-6"]);
            format!("-bind-to user:{}", joined((0..case.number(1, 4)).map(|_| set(case)), ","))
        }
        3 | 4 => format!("-bind-to {}", case.pick(&units)),
        _ => format!("-bind-to {} -map-by {}", case.pick(&units), case.pick(&units)),
    };
    let ranks = case.number(1, 2 * slots + 4);
    let program = "printenv PMI_RANK PMI_HOSTNAME MPI_LOCALRANKID";
    let programs = if case.number(0, 5) == 0 { program.into() } else { case.programs(ranks, program) };
    format!("{hosts} {spread} {binding} {programs}")
}

fn ask_hydra(case: &Case, line: &str) -> Map {
    let (variables, options) = line.split_at(if line.starts_with('-') { 0 } else { line.find(' ').unwrap() });
    let text = case.run("mpich", &format!("HYDRA_TOPO_DEBUG=1 {variables} -launcher fork -l {options}"));
    let (mut masks, mut answers) = (HashMap::new(), BTreeMap::<u32, Vec<&str>>::new());
    for line in text.lines() {
        let (start, rest) = line.split_once("] ").unwrap_or(("", line));
        if let Some((index, mask)) = rest.strip_prefix("process ").and_then(|it| it.split_once(" binding: "))
        {
            masks.insert(index, Vec::from_iter(mask.match_indices('1').map(|(at, _)| at as u32)));
        } else if let Ok(rank) = start.trim_start_matches('[').parse() {
            answers.entry(rank).or_default().push(rest);
        }
    }
    answers.values().map(|it| (it[1].into(), masks.get(it[2]).cloned().unwrap_or_default())).collect()
}

#[test]
#[ignore = "make test-placement"]
fn jobs_are_placed_as_hydra_places_them() {
    compare(300, 300, hydra_line, ask_hydra);
}

/// Returns the option, and each host's slots.
fn open_mpi_hosts(case: &mut Case, least: u32, most: u32) -> (String, Vec<u32>) {
    let slots = Vec::from_iter((0..case.number(1, 4)).map(|_| case.number(least, most)));
    let hosts = ["a", "b", "c", "d"].into_iter().zip(slots.clone());
    if case.number(0, 1) == 0 {
        return (format!("-H {}", joined(hosts.map(|(name, slots)| format!("{name}:{slots}")), ",")), slots);
    }
    let line = |(name, slots): (&str, u32)| match case.number(0, 5) {
        0 => format!("{name} max_slots={slots}"),
        1 if name != "a" && (least..=most).contains(&case.cores()) && slots <= case.cores() => {
            name.to_string()
        }
        2 => format!("{name} slots={slots} max_slots=999"),
        _ => format!("{name} slots={slots}"),
    };
    let lines = Vec::from_iter(hosts.map(line));
    (format!("--hostfile {}", case.file("hosts", &lines)), slots)
}

fn rank_file_line(case: &mut Case) -> String {
    let ([sockets, ..], cores) = (case.machine, case.cores());
    let ranks = case.number(1, cores / 2);
    let pairs = case.some_of(cores / 2, ranks);
    let line = |(rank, pair): (usize, u32)| {
        let (core, each) = (2 * pair, cores / sockets);
        let slot = match case.number(0, 3) {
            0 => core.to_string(),
            1 => format!("{core}-{}", core + 1),
            2 => format!("{}:{}", core / each, core % each),
            _ => format!("{}:{}-{}", core / each, core % each, core % each + 1),
        };
        format!("rank {rank}={} slot={slot}", case.pick(&["a", "b", "c", "+n0", "+n2"]))
    };
    let lines = Vec::from_iter(pairs.into_iter().enumerate().rev().map(line));
    let (option, count) = (case.pick(&["--rankfile ", "--map-by rankfile:file="]), case.number(1, ranks));
    format!("-H a:16,b:16,c:16 {option}{} -n {count} true", case.file("ranks", &lines))
}

fn open_mpi_line(case: &mut Case) -> String {
    let cores = case.cores();
    let (hosts, slots) = open_mpi_hosts(case, 1, cores + 2);
    let ranks = case.number(1, slots.iter().sum());
    let unit = case.pick(&["socket", "package", "numa", "l3cache", "l2cache", "core"]);
    let narrow = case.pick(&["core", "core", "l2cache", unit]);
    let ranking = case.pick(&["", "", "--rank-by slot", "--rank-by node"]);
    let ranking_of_units = case.pick(&[ranking, ranking, "--rank-by fill", "--rank-by span"]);
    let count = if case.number(0, 4) == 0 { "true".into() } else { format!("-n {ranks} true") };
    match case.number(0, 11) {
        0 => format!("{hosts} --bind-to {unit} {}", case.programs(ranks, "true")),
        1 | 2 => format!("{hosts} --map-by {unit} {ranking_of_units} --bind-to {narrow} {count}"),
        3 => format!("{hosts} --map-by {} {ranking} --bind-to {unit} {count}", case.pick(&["slot", "node"])),
        4 => {
            let (policy, each) = (case.pick(&["slot", "node", "socket", "numa"]), case.number(2, 4));
            let ranks = ranks.div_ceil(each);
            format!(
                "{hosts} --map-by {policy}:PE={each}{} {ranking} -n {ranks} true",
                case.pick(&["", ":HWTCPUS"])
            )
        }
        5 => {
            let (hosts, _) = open_mpi_hosts(case, 2 * cores, 2 * cores);
            let (unit, each) = (case.pick(&["socket", "numa", "l3cache"]), case.number(1, 2));
            let binding = case.pick(&[" --bind-to core", ":PE=2", ":PE=2:HWTCPUS"]);
            format!("{hosts} --map-by ppr:{each}:{unit}{binding} {ranking_of_units} true")
        }
        6 => {
            let (hosts, slots) = open_mpi_hosts(case, 4, 6);
            let each = case.number(1, 4);
            let option = case
                .pick(&["-N {}", "--npernode {}", "--map-by ppr:{}:node"])
                .replace("{}", &each.to_string());
            let ranks = case.number(1, each * slots.len() as u32);
            format!("{hosts} {option} {ranking} --bind-to {unit} -n {ranks} true")
        }
        7 => format!("{hosts} --map-by {unit}:SPAN {ranking_of_units} --bind-to core {count}"),
        8 => {
            let ranks = ranks + case.number(0, 20);
            // Open MPI can overrun a host's max_slots here.
            let hosts = format!(
                "-H {}",
                joined(
                    ["a", "b", "c", "d"].iter().zip(slots).map(|(name, slots)| format!("{name}:{slots}")),
                    ","
                )
            );
            let policy =
                case.pick(&["--oversubscribe", "--map-by slot:OVERSUBSCRIBE", "--map-by node:OVERSUBSCRIBE"]);
            format!("{hosts} {policy} {ranking} --bind-to none -n {ranks} true")
        }
        9 => {
            let count = case.number(1, 4);
            let list = joined(case.some_of(cores / case.machine[0], count), ",");
            let option = case.pick(&["--cpu-list {}", "--cpu-set {}", "--map-by pe-list={}:ordered"]);
            format!(
                "{hosts} {} -n {} true",
                option.replace("{}", &list),
                ranks.min(count * slots.len() as u32)
            )
        }
        10 => {
            let binding = case.pick(&["hwthread", "core"]);
            format!("{hosts} --use-hwthread-cpus --bind-to {binding} {ranking} -n {ranks} true")
        }
        _ => rank_file_line(case),
    }
}

/// It reads lines such as `Process rank: 1 Bound: package[0][core:L2-3]`, under one that names the node.
fn ask_open_mpi(case: &Case, line: &str) -> Map {
    let text = case.run("openmpi", &format!("--runtime-options donotlaunch --display map {line}"));
    let (mut host, mut ranks) = ("", BTreeMap::new());
    for line in text.lines() {
        if let Some(rest) = line.strip_prefix("Data for node: ") {
            host = rest.split_whitespace().next().unwrap();
        } else if let Some((_, rest)) = line.split_once("Process rank: ") {
            let (rank, bound) = rest.split_once(" Bound: ").unwrap();
            let listed =
                |kind| bound.split(kind).skip(1).flat_map(|rest| numbers(rest.split(']').next().unwrap()));
            let threads = |core| (core..case.processors()).step_by(case.cores() as usize);
            let mut processors = Vec::from_iter(listed("core:L").flat_map(threads).chain(listed("hwt:L")));
            processors.sort_unstable();
            ranks.insert(rank.parse::<u32>().unwrap(), (host.to_owned(), processors));
        }
    }
    ranks.into_values().collect()
}

#[test]
#[ignore = "make test-placement"]
fn jobs_are_placed_as_open_mpi_places_them() {
    compare(500, 350, open_mpi_line, ask_open_mpi);
}

fn intel_line(case: &mut Case) -> String {
    let ranks = case.number(1, case.cores());
    if case.number(0, 3) == 0 {
        case.compares_binding = false;
        let (hosts, _) = hydra_hosts(case, "-machinefile", true);
        return format!("{hosts} -print-rank-map -n {ranks} true");
    }
    case.compares_hosts = false;
    let order =
        case.pick(&["", "", "I_MPI_PIN_ORDER=compact", "I_MPI_PIN_ORDER=scatter", "I_MPI_PIN_ORDER=bunch"]);
    let pinning = match case.number(0, 4) {
        0 => {
            let count = case.number(1, ranks);
            let mut listed = case.some_of(case.cores(), count);
            listed.sort_unstable();
            format!("I_MPI_PIN_PROCESSOR_LIST={}", joined(listed, ","))
        }
        1 => format!("I_MPI_PIN_DOMAIN={}", case.pick(&["socket", "numa", "cache3", "node"])),
        2 => format!("I_MPI_PIN_DOMAIN=core {order}"),
        _ if order.ends_with("scatter") && case.machine[3] == 1 => format!("I_MPI_PIN_DOMAIN=1 {order}"),
        3 => format!("I_MPI_PIN_DOMAIN=2 {order}"),
        _ => format!("I_MPI_PIN_DOMAIN=omp {order} OMP_NUM_THREADS=2 -genv OMP_NUM_THREADS 2"),
    };
    let is_bunched = !pinning.contains("LIST") && (order.is_empty() || order.ends_with("bunch"));
    let ranks = if is_bunched { ranks.next_multiple_of(case.machine[0] * case.machine[1]) } else { ranks };
    format!("{pinning} -l -n {ranks} printenv I_MPI_PIN_INFO")
}

/// It prints its map before it finds that the hosts do not exist.
fn ask_intel_mpi(case: &Case, line: &str) -> Map {
    let mut ranks = BTreeMap::new();
    for line in case.run("impi", line).lines() {
        if let Some((host, listed)) =
            line.strip_prefix('(').and_then(|it| it.strip_suffix(')')?.split_once(':'))
        {
            ranks.extend(numbers(listed).into_iter().map(|rank| (rank, (host.to_owned(), Vec::new()))));
        } else if let Some((rank, listed)) = line.strip_prefix('[').and_then(|it| it.split_once("] ")) {
            ranks.extend(
                rank.parse()
                    .ok()
                    .map(|rank| (rank, (String::new(), numbers(listed.trim_start_matches('x'))))),
            );
        }
    }
    ranks.into_values().collect()
}

#[test]
#[ignore = "make test-placement"]
fn jobs_are_placed_as_intel_mpi_places_them() {
    compare(160, 150, intel_line, ask_intel_mpi);
}
