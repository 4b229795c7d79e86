//! Every option, in Open MPI's spellings and Hydra's. Each takes one dash or two.

/// What an option does, whichever way it is spelt.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Meaning {
    Count,
    Host,
    OpenMpiHost,
    WorkingDirectory,
    SearchPath,
    Set,
    InheritAll,
    InheritNone,
    InheritOnly,
    Export,
    HostFile,
    PerEntry,
    RoundRobin,
    OrderHosts,
    /// These stand for the option that they are named after, with `{}` for their own value.
    MapBy(&'static str),
    BindTo(&'static str),
    Display(&'static str),
    Output(&'static str),
    RankBy,
    RankFile,
    HostOfEach,
    CpuBind,
    MemoryBind,
    GpusPerRank,
    RankMap,
    DoNotLaunch,
    Starter,
    StarterCommand,
    StarterArguments,
    Scheduler,
    Interface,
    Prefix,
    LinePrefix,
    OutputFiles,
    OutputFolder,
    OutputPattern(usize),
    Buffering,
    ExitCodes,
    Input,
    Timeout,
    UniverseSize,
    Restart,
    ConfigFile,
    Quiet,
    AlwaysOn,
    Parameter,
    Foreign,
    Version,
    Help,
}

/// One row of the table of options.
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
    ($($meaning:ident $(($with:literal))? [$($local:literal),*] $global:tt $values:tt $help:literal;)*) => {
        pub static FLAGS: &[Flag] = &[$(
            Flag { meaning: Meaning::$meaning $(($with))?, local: &[$($local),*], global: &$global, values: &$values, help: $help }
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
    Host ["-host"] ["-hosts", "-hosts-group"] ["HOST[:SLOTS],..."] "Run on these hosts.";
    OpenMpiHost ["-H"] [] ["HOST[:SLOTS],..."] "The same, adding up a host that is named twice.";
    HostFile ["-hostfile", "-machinefile"] ["-f", "-machine", "--default-hostfile"] ["FILE"]
        "Run on the hosts in this file.";
    PerEntry [] ["-ppn", "-perhost", "-grr"] ["N"] "Place N ranks on each host in turn.";
    RoundRobin [] ["-rr"] [] "Place one rank on each host in turn.";
    OrderHosts [] ["-order-nodes"] ["ascending|descending"] "Sort the hosts by their slots.";
    MapBy("{}") [] ["--map-by"] ["[ppr:N:]UNIT[:PE=N]"] "Deal ranks to each slot, node, socket, numa, cache or core.";
    MapBy("ppr:{}:node") [] ["-N", "-npernode"] ["N"] "Place N ranks on each host.";
    MapBy("ppr:1:node") [] ["-pernode"] [] "Place one rank on each host.";
    MapBy("ppr:{}:socket") [] ["-npersocket"] ["N"] "Place N ranks on each socket.";
    MapBy("ppr:{}") [] ["--ppr"] ["N:UNIT"] "Place N ranks on each of these units.";
    MapBy("node") [] ["-bynode"] [] "The same as --map-by node.";
    MapBy("slot") [] ["-byslot"] [] "The same as --map-by slot.";
    MapBy("core") [] ["-bycore"] [] "The same as --map-by core.";
    MapBy("socket") [] ["-bysocket"] [] "The same as --map-by socket.";
    MapBy(":nolocal") [] ["-nolocal", "-skip-launch-node"] [] "Place no rank on this host.";
    MapBy(":oversubscribe") [] ["--oversubscribe"] [] "Spread the ranks beyond the slots evenly.";
    MapBy(":nooversubscribe") [] ["--nooversubscribe"] [] "Refuse more ranks than slots.";
    MapBy(":hwtcpus") [] ["--use-hwthread-cpus"] [] "Count hardware threads in place of cores.";
    MapBy(":pe={}") [] ["--cpus-per-rank", "--cpus-per-proc"] ["N"] "Bind each rank to N cores.";
    MapBy(":pe-list={}") [] ["--cpu-list", "--cpu-set"] ["CORES"] "Use only these cores of each host.";
    RankBy [] ["--rank-by"] ["slot|node|fill|span|UNIT"] "Number the ranks in this order.";
    RankFile [] ["--rankfile", "-rf"] ["FILE"] "Place and bind each rank as this file says.";
    HostOfEach [] ["-rankmap"] ["0,1,..."] "Place each rank on the host with this number.";
    BindTo("{}") [] ["--bind-to"] ["UNIT[:N]"] "Bind to none, hwthread, core, a cache, numa, socket, gpu or user:LIST.";
    BindTo("core") [] ["--bind-to-core"] [] "The same as --bind-to core.";
    BindTo("socket") [] ["--bind-to-socket"] [] "The same as --bind-to socket.";
    BindTo("none") [] ["--bind-to-none"] [] "The same as --bind-to none.";
    CpuBind [] ["-cpu-bind"] ["N|list:CPUS:..."] "Bind each rank to N processors, or to its own list.";
    MemoryBind [] ["-membind"] ["POLICY"] "Take memory by firsttouch, bind:NODES or interleave:NODES.";
    GpusPerRank [] ["--gpus-per-rank", "-gpus-per-proc"] ["N"] "Give each rank N GPUs of its host.";
    Display("{}") [] ["--display"] ["allocation,map,bindings"] "Print these before the job starts.";
    Display("allocation") [] ["--display-allocation"] [] "Print the hosts and their slots.";
    Display("map") [] ["--display-map", "--display-devel-map"] [] "Print each rank's host and processors.";
    Display("bindings") [] ["--report-bindings", "-v", "--verbose"] [] "Report each rank's processors as it starts.";
    RankMap [] ["-print-rank-map"] [] "Print each host's ranks.";
    DoNotLaunch [] ["--do-not-launch"] [] "Print the map, and start nothing.";
    Starter [] ["-launcher", "-bootstrap"] ["NAME"] "Reach the hosts by ssh, rsh, slurm, lsf, sge, pbs, flux or fork.";
    StarterCommand [] ["-launcher-exec", "-bootstrap-exec", "-r", "--rsh"] ["COMMAND"]
        "Use this in place of the launcher's program.";
    StarterArguments [] ["-bootstrap-exec-args"] ["OPTIONS"] "Give these options to the launcher's program.";
    Scheduler [] ["-rmk"] ["NAME"] "Read this scheduler's allocation, or with user none.";
    Interface [] ["-iface"] ["NAME"] "Let TCP use only this network interface.";
    Prefix [] ["--prefix"] ["DIR"] "Accepted if it is where this mpiexec is installed.";
    Output("{}") [] ["--output"] ["tag,timestamp,dir=DIR,..."] "Mark the output, or copy it to files.";
    Output("tag") [] ["-l", "-prepend-rank", "--tag-output"] [] "Start each line of output with its rank.";
    Output("timestamp") [] ["--timestamp-output", "-prepend-timestamp"] [] "Start each line with the time.";
    Output("merge") [] ["--merge-stderr-to-stdout"] [] "Send the ranks' standard error to standard output.";
    LinePrefix [] ["-prepend-pattern"] ["PATTERN"] "Start each line with this; %r is the rank and %h the host.";
    OutputFiles [] ["--output-filename"] ["NAME"] "Copy the output to NAME.1.RANK.out and .err.";
    OutputFolder [] ["--output-directory"] ["DIR"] "Copy the output to DIR/1/rank.RANK/stdout and stderr.";
    OutputPattern(0) [] ["-outfile-pattern", "-outfile"] ["PATTERN"] "Write standard output to these files.";
    OutputPattern(1) [] ["-errfile-pattern", "-errfile"] ["PATTERN"] "Write standard error to these files.";
    Buffering [] ["--stream-buffering"] ["0|1|2"] "Buffer C's standard output not at all, by lines, or fully.";
    ExitCodes [] ["-print-all-exitcodes"] [] "Print every rank's exit status at the end.";
    Input [] ["--stdin", "-s"] ["RANKS|all|none"] "Give standard input to these ranks in place of rank 0.";
    Timeout [] ["--timeout"] ["SECONDS"] "End the job after this long, with status 124.";
    UniverseSize [] ["-usize"] ["N"] "Set MPI_UNIVERSE_SIZE.";
    Restart [] ["--restart"] ["DIR"] "Resume the checkpoint in this folder, in place of starting a program.";
    ConfigFile [] ["-configfile", "--app"] ["FILE"] "Read one program and its options from each line.";
    Quiet [] ["-q", "--quiet"] [] "Print no notices.";
    AlwaysOn [] ["--allow-run-as-root", "--noprefix", "--hetero-nodes", "-disable-x", "--report-state-on-timeout"] []
        "Accepted; these are always so.";
    AlwaysOn [] ["-memory-alloc-kinds"] ["KINDS"] "Accepted; all the variant's kinds are always served.";
    Parameter [] ["--mca", "--gmca", "--omca", "--prtemca", "--pmixmca"] ["NAME", "VALUE"]
        "Obeyed if it is about placement, and otherwise ignored with a notice.";
    Foreign [] [
        "-disable-auto-cleanup", "-disable-hostname-propagation", "-enable-x", "-hybrid-hosts", "-pmi-port", "-prot",
        "-silent-abort", "-aps", "-mps", "-trace", "-check_mpi", "--xml", "--debug-daemons", "--leave-session-attached",
        "--enable-recovery", "--get-stack-traces", "--show-progress", "--display-topo", "-profile", "-gdb", "-tv",
        "-noconf", "-ordered-output", "--debug-daemons-file", "--disable-recovery", "--display-comm",
        "--display-comm-finalize", "--do-not-resolve", "--fwd-mpirun-port", "--preload-binary",
        "--report-child-jobs-separately"
    ] [] "Ignored, with a notice.";
    Foreign [] [
        "-demux", "-topolib", "-nameserver", "-localhost", "-gtool", "-gtoolfile", "-binding", "-initial-errhandler",
        "--tune", "--tmpdir", "--launch-agent", "--report-uri", "--with-ft", "-branch-count", "-use-app-topology",
        "--am", "--forward-signals", "--max-restarts", "--ompi-server", "--personality", "--preload-files",
        "--report-pid", "--runtime-options", "--xterm"
    ] ["VALUE"] "Ignored, with a notice.";
    Version [] ["-V", "--version", "-info"] [] "Print the version.";
    Help [] ["-h", "--help"] [] "Print this help.";
}

impl Meaning {
    /// Whether the option maps or binds ranks, which other launchers can do for each program apart.
    pub fn is_about_placing(self) -> bool {
        use Meaning::*;
        matches!(self, MapBy(spelling) if spelling != ":oversubscribe")
            || matches!(self, BindTo(_) | RankBy | RankFile | PerEntry | CpuBind | GpusPerRank)
    }
}

impl Flag {
    pub fn spellings(&self) -> impl Iterator<Item = &'static str> {
        self.local.iter().chain(self.global).copied()
    }
}

/// Finds the option that `name` spells, and whether it applies to the whole job.
pub fn find(name: &str) -> Option<(&'static Flag, bool)> {
    let among = |spellings: &[&str]| spellings.iter().any(|spelling| bare(spelling) == bare(name));
    FLAGS.iter().find(|flag| among(flag.local) || among(flag.global)).map(|flag| (flag, among(flag.global)))
}

/// Finds the spelling that shares the longest start with `name`, if they share four letters or more.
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
        let manual =
            [include_str!("../../../../docs/mpiexec.md"), include_str!("../../../../docs/placement.md")]
                .concat();
        for spelling in FLAGS.iter().flat_map(Flag::spellings) {
            assert!([' ', '`'].iter().any(|end| manual.contains(&format!("`{spelling}{end}"))), "{spelling}");
        }
    }
}
