//! Every option, in Open MPI's spellings and Hydra's. Each takes one dash or two.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Meaning {
    Count,
    Host,
    WorkingDirectory,
    SearchPath,
    Set,
    InheritAll,
    InheritNone,
    InheritOnly,
    Export,
    HostFile,
    PerHost,
    OnePerHost,
    PerSocket,
    RoundRobin,
    MapBy,
    BindTo,
    CoresPerRank,
    GpusPerRank,
    ReportBindings,
    Starter,
    StarterCommand,
    StarterArguments,
    Scheduler,
    Label,
    Input,
    Timeout,
    UniverseSize,
    Restart,
    ConfigFile,
    Quiet,
    AlwaysOn,
    Foreign,
    Version,
    Help,
}

pub struct Flag {
    pub meaning: Meaning,
    /// Spellings that apply to the program that follows them.
    pub local: &'static [&'static str],
    /// Spellings that apply to the whole job.
    pub global: &'static [&'static str],
    /// A placeholder for each value that it takes.
    pub values: &'static [&'static str],
    pub help: &'static str,
}

macro_rules! flags {
    ($($meaning:ident $local:tt $global:tt $values:tt $help:literal;)*) => {
        pub static FLAGS: &[Flag] = &[$(
            Flag { meaning: Meaning::$meaning, local: &$local, global: &$global, values: &$values, help: $help }
        ),*];
    };
}

flags! {
    Count ["-n", "-np", "-c"] [] ["N"] "Start N ranks.";
    WorkingDirectory ["-wdir", "-wd"] ["-gwdir"] ["DIR"] "Start in this folder.";
    SearchPath ["-path"] ["-gpath"] ["DIRS"] "Look for the program here before PATH.";
    Set ["-env"] ["-genv"] ["NAME", "VALUE"] "Set a variable.";
    Export [] ["-x"] ["NAME[=VALUE]"] "Set a variable, or pass on its value.";
    InheritAll ["-envall"] ["-genvall"] [] "Pass on every variable, which is the default.";
    InheritNone ["-envnone"] ["-genvnone"] [] "Pass on no variables.";
    InheritOnly ["-envlist"] ["-genvlist"] ["NAMES"] "Pass on only these variables.";
    Host ["-host", "-H"] ["-hosts"] ["HOST[:SLOTS],..."] "Run on these hosts.";
    HostFile ["-hostfile", "-machinefile"] ["-f", "-machine", "--default-hostfile"] ["FILE"]
        "Run on the hosts in this file.";
    PerHost [] ["-ppn", "-N", "-npernode", "-perhost"] ["N"] "Place N ranks on each host.";
    OnePerHost [] ["-pernode"] [] "Place one rank on each host.";
    PerSocket [] ["-npersocket"] ["N"] "Place N ranks on each socket.";
    RoundRobin [] ["-rr", "-bynode"] [] "Deal ranks to the hosts in turn.";
    MapBy [] ["--map-by"] ["[ppr:N:]UNIT[:PE=N]"] "Deal ranks to each slot, node, socket, numa or l3cache.";
    BindTo [] ["--bind-to"] ["UNIT[:N]"] "Bind to none, hwthread, core, l3cache, numa or socket.";
    CoresPerRank [] ["--cpus-per-rank", "--cpus-per-proc"] ["N"] "Bind each rank to N cores.";
    GpusPerRank [] ["--gpus-per-rank", "-gpus-per-proc"] ["N"] "Give each rank N GPUs of its host.";
    ReportBindings [] ["--report-bindings"] [] "Print the processors of each rank.";
    Starter [] ["-launcher", "-bootstrap"] ["NAME"] "Reach the hosts by ssh, rsh, slurm, lsf, sge, pbs, flux or fork.";
    StarterCommand [] ["-launcher-exec", "-bootstrap-exec"] ["COMMAND"] "Use this in place of the launcher's program.";
    StarterArguments [] ["-bootstrap-exec-args"] ["OPTIONS"] "Give these options to the launcher's program.";
    Scheduler [] ["-rmk"] ["NAME"] "Read this scheduler's allocation, or with user none.";
    Label [] ["-l", "-prepend-rank", "--tag-output"] [] "Start each line of output with its rank.";
    Input [] ["--stdin", "-s"] ["RANK|none"] "Give standard input to this rank in place of rank 0.";
    Timeout [] ["--timeout"] ["SECONDS"] "End the job after this long, with status 124.";
    UniverseSize [] ["-usize"] ["N"] "Set MPI_UNIVERSE_SIZE.";
    Restart [] ["--restart"] ["DIR"] "Resume the checkpoint in this folder, in place of starting a program.";
    ConfigFile [] ["-configfile", "--app"] ["FILE"] "Read one program and its options from each line.";
    Quiet [] ["-q", "--quiet"] [] "Print no notices.";
    AlwaysOn [] ["--oversubscribe", "--allow-run-as-root", "--use-hwthread-cpus"] []
        "Accepted; these are always allowed.";
    AlwaysOn [] ["-memory-alloc-kinds"] ["KINDS"] "Accepted; all the variant's kinds are always served.";
    Foreign [] ["--mca", "--gmca", "--prtemca", "--pmixmca"] ["NAME", "VALUE"] "Ignored, with a notice.";
    Version [] ["-V", "--version", "-info"] [] "Print the version.";
    Help [] ["-h", "--help"] [] "Print this help.";
}

impl Flag {
    pub fn spellings(&self) -> impl Iterator<Item = &'static str> {
        self.local.iter().chain(self.global).copied()
    }
}

/// The option that `name` spells, and whether it applies to the whole job.
pub fn find(name: &str) -> Option<(&'static Flag, bool)> {
    let among = |spellings: &[&str]| spellings.iter().any(|spelling| bare(spelling) == bare(name));
    FLAGS.iter().find(|flag| among(flag.local) || among(flag.global)).map(|flag| (flag, among(flag.global)))
}

/// The spelling that shares the longest start with `name`, if that is most of either.
pub fn nearest(name: &str) -> Option<&'static str> {
    let shared =
        |known: &&str| bare(known).bytes().zip(bare(name).bytes()).take_while(|(a, b)| a == b).count();
    FLAGS.iter().flat_map(Flag::spellings).max_by_key(shared).filter(|known| shared(known) >= 4)
}

fn bare(name: &str) -> &str {
    name.trim_start_matches('-')
}

pub fn help() -> String {
    let mut text =
        String::from("usage: mpiexec [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM ...]\n\n");
    for flag in FLAGS {
        let spellings = flag.spellings().collect::<Vec<_>>().join(", ");
        let usage = format!("{spellings} {}", flag.values.join(" "));
        text += &format!("  {}\n        {}\n", usage.trim_end(), flag.help);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_spelling() {
        let manual = include_str!("../../../../docs/mpiexec.md");
        for spelling in FLAGS.iter().flat_map(Flag::spellings) {
            assert!([' ', '`'].iter().any(|end| manual.contains(&format!("`{spelling}{end}"))), "{spelling}");
        }
    }
}
