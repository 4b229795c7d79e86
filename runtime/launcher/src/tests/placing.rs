//! The right values for a few command lines of each kind.

use std::sync::LazyLock;

use weft_topology::CpuSet;

use crate::binding::lists::show;

/// Two sockets of two NUMA nodes of two cores. The second thread of core N is processor N + 8.
static USUAL: LazyLock<CpuSet> = LazyLock::new(|| CpuSet::synthetic([2, 2, 2, 2]));
/// The host called `small` has one socket of two cores.
static SMALL: LazyLock<CpuSet> = LazyLock::new(|| CpuSet::synthetic([1, 1, 2, 1]));

/// `FILE` in the line stands for a file with this text.
fn plan(line: &str, text: &str) -> crate::Result<Vec<(String, Vec<u32>)>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let path = file.path().to_str().unwrap();
    let line = line.replace(" FILE", &format!(" {path}")).replace("=FILE", &format!("={path}")) + " x";
    super::plan(&line, |host| if host == "small" { SMALL.clone() } else { USUAL.clone() })
}

fn hosts(line: &str, text: &str) -> String {
    plan(line, text).unwrap().iter().map(|(host, _)| &host[..1]).collect()
}

fn bindings(line: &str, text: &str) -> String {
    let shown = |(_, own): &(_, Vec<u32>)| if own.is_empty() { "-".into() } else { show(own) };
    Vec::from_iter(plan(line, text).unwrap().iter().map(shown)).join(" ")
}

#[test]
fn a_list_or_file_is_followed_as_its_own_launcher_follows_it() {
    for (line, text, expected) in [
        ("-hosts a:2,b -n 7", "", "aabaaba"),
        ("-hosts a,b,a", "", "aba"),
        ("-H a,b,a", "", "aab"),
        ("-f FILE -n 7", "a\nb\na\nc\n", "abacaba"),
        ("--hostfile FILE --oversubscribe --bind-to core -n 3", "a\nb\na\nc\n", "aba"),
        ("HYDRA_HOST_FILE=FILE -ppn 2", "a\na\nb\na\n", "aabbaa"),
        ("I_MPI_HYDRA_HOST_FILE=FILE I_MPI_PERHOST=3", "a\nb:1\n", "aaab"),
        ("OMPI_MCA_orte_default_hostfile=FILE", "a slots=2\nsmall\n", "aass"),
        ("--hostfile FILE -n 7", "a slots=2\nb slots=1\n", "aaaabbb"),
        ("--hostfile FILE -n 7", "a slots=2\nb slots=1 max_slots=2\n", "aaaaabb"),
        ("--hostfile FILE --map-by seq", "a slots=2\nb\na\n", "aba"),
        ("-hosts a:2,b:2 x : -n 2 x : -n 2", "", "aabba"),
        ("-hosts a:3,b -rr", "", "abab"),
        ("-hosts a,b:3,c:2 -order-nodes descending", "", "bbbcca"),
        ("OMPI_MCA_orte_default_hostfile=/absent -hosts b", "", "b"),
        ("-hosts a:2,b:3 -rankmap 1,0,0,1", "", "baabb"),
        ("-hosts a,a,b,c -rankmap (vector,[2,(0,2,2)]x2,1) -n 3 x : -n 8", "", "caabbcaabbb"),
        ("-hosts localhost,b:2 -nolocal", "", "bb"),
    ] {
        assert_eq!(hosts(line, text), expected, "{line}");
    }
}

#[test]
fn a_mapping_counts_each_hosts_own_units() {
    for (line, expected) in [
        ("-H a:3,b:1 --map-by node", "abaa"),
        ("-H a:8,b:8 -n 4 --map-by slot:PE=4", "aabb"),
        ("-H a:8,b:8 -n 4 --map-by slot:PE=4:HWTCPUS", "aaaa"),
        ("-H a:8,b:8 --map-by core:PE=4", "aabb"),
        ("-H small,a --map-by ppr:1:numa", "saaaa"),
        ("-H small:4,a:4 -n 4 --bind-to core", "ssaa"),
        ("-H small:4,a:4 -n 4 --bind-to core:overload-allowed", "ssss"),
        ("-H a:4,b:4 -n 5 --map-by socket:SPAN", "aabba"),
        ("-H a:3,b:3 -n 4 --rank-by node", "abaa"),
        ("-H a,b -N 2", "aabb"),
        ("-H a,b -N 3 --map-by node -n 4", "abab"),
        ("-hosts a,b -rr -ppn 2", "abab"),
        ("-hosts a,b -ppn 2 --rank-by node -n 3", "aba"),
        ("OMPI_MCA_rmaps_base_mapping_policy=node -hosts a,b -ppn 2", "aabb"),
        ("-H a:2,b:2 --mca rmaps_base_mapping_policy node", "abab"),
    ] {
        assert_eq!(hosts(line, ""), expected, "{line}");
    }
}

#[test]
fn by_default_ranks_share_out_whole_neighbouring_cores() {
    for (line, expected) in [
        ("-n 2", "0-3,8-11 4-7,12-15"),
        ("-n 3", "0-1,8-9 2-3,10-11 4-7,12-15"),
        ("-n 5", "0,8 1,9 2-3,10-11 4-5,12-13 6-7,14-15"),
        ("-n 3 -x OMP_NUM_THREADS=4", "0-1,8-9 2-3,10-11 4-7,12-15"),
        ("-n 3 -x OMP_NUM_THREADS=5", "- - -"),
        ("-n 2 --map-by core", "0-3,8-11 4-7,12-15"),
        ("-n 3 -map-by socket", "0-1,8-9 4-7,12-15 2-3,10-11"),
        ("-n 16", "0 8 1 9 2 10 3 11 4 12 5 13 6 14 7 15"),
        ("-n 1", "-"),
        ("-n 2 -x OMP_NUM_THREADS=9", "- -"),
        ("WEFT_BIND=none -n 2", "- -"),
        ("OMPI_MCA_orte_default_hostfile=FILE -n 1", "-"),
        ("OMPI_MCA_orte_default_hostfile=none -n 1", "-"),
        ("WEFT_WORLD_SIZE=2 I_MPI_PIN_PROCESSOR_LIST=0,1023 -n 1", "-"),
        ("I_MPI_PIN=off I_MPI_PIN_DOMAIN=core -n 2", "- -"),
        ("OMPI_MCA_hwloc_base_binding_policy=none -n 2", "- -"),
    ] {
        assert_eq!(bindings(line, ""), expected, "{line}");
    }
}

#[test]
fn a_binding_is_that_of_the_launcher_whose_spelling_asks_for_it() {
    for (line, expected) in [
        ("-n 3 --map-by socket --bind-to core", "0,8 1,9 4,12"),
        ("-n 3 -map-by socket -bind-to core", "0,8 4,12 1,9"),
        ("-n 3 --map-by socket --rank-by slot --bind-to core", "0,8 4,12 1,9"),
        ("--map-by ppr:2:socket --rank-by socket --bind-to core", "0,8 4,12 1,9 5,13"),
        ("-n 2 --map-by core --bind-to socket", "0-3,8-11 0-3,8-11"),
        ("-n 2 --map-by numa --bind-to socket", "0-3,8-11 0-3,8-11"),
        ("-n 2 --map-by slot:PE=3", "0-2,8-10 4-6,12-14"),
        ("-n 2 --use-hwthread-cpus --cpus-per-rank 2", "0,8 1,9"),
        ("-n 2 --bind-to core:2", "0-1,8-9 2-3,10-11"),
        ("-n 2 --cpu-list 1,3", "1,3,9,11 1,3,9,11"),
        ("-n 2 --cpu-set 2-5 --bind-to core", "2,10 3,11"),
        ("-n 2 --bind-to cpu-list:ordered --cpu-list 5,1", "5,13 1,9"),
        ("-n 4 -bind-to user:1+3,4-5x2", "1,3 4-5 4-5 -"),
        ("-n 3 -bind-to rr", "0 1 2"),
        ("WEFT_BIND=none I_MPI_PIN_DOMAIN=socket -n 1 -bind-to core", "0,8"),
        ("I_MPI_PIN_PROCESSOR_LIST=3,5 -n 3", "3 5 3"),
        ("I_MPI_PIN_PROCESSOR_LIST=allcores:map=scatter -n 3", "0 4 2"),
        ("-genv I_MPI_PIN_DOMAIN omp -genv OMP_NUM_THREADS 4 -n 2", "0-1,8-9 4-5,12-13"),
        ("I_MPI_PIN_DOMAIN=omp -n 2", "0-3,8-11 4-7,12-15"),
        ("--map-by socket -N 2 --bind-to core", "0,8 4,12"),
        ("I_MPI_PIN_DOMAIN=[3,f0] -n 2", "0-1 4-7"),
        ("I_MPI_PIN_CELL=core I_MPI_PIN_PROCESSOR_EXCLUDE_LIST=0,1 -n 2", "2-3 4-7"),
        ("-cpu-bind list:0-1,7:4 -n 2", "0-1,7 4"),
    ] {
        assert_eq!(bindings(line, ""), expected, "{line}");
    }
}

#[test]
fn a_rank_file_places_and_binds() {
    let text =
        "\u{feff}# ranks\r\nrank 1 = +n0\tslot=1:0-1\r\n\r\nrank 0=b.example slot=3 # é\r\nrank 2=a\r\n";
    for option in ["--rankfile FILE -N 1", "--map-by rankfile:file=FILE"] {
        let line = format!("-H a,b {option}");
        assert_eq!((hosts(&line, text), bindings(&line, text)), ("baa".into(), "3,11 4-5,12-13 -".into()));
    }
    assert_eq!(hosts("-rf FILE -n 1", "rank 0=c slot=0\nrank 1=d slot=0"), "c");
}

#[test]
fn what_cannot_be_met_is_refused_with_its_place_and_cause() {
    for (line, text, expected) in [
        ("-rf FILE", "rank 0=a slot=0\n\nrank 1 a", ":3: write each line as"),
        ("-rf FILE", "rank 0=a slot=0\nrank 0=b slot=0", ":2: line 1 has placed rank 0 already"),
        ("-rf FILE", "rank 0=a slot=2\nrank 1=small slot=2", ":2: on small, there is no core 2"),
        ("-rf FILE", "rank 0=a slot=0-x", ":1: \"0-x\" is not a number or a range"),
        ("-rf FILE -n 2", "rank 0=a slot=0", "has no line for rank 1"),
        ("-rf FILE", "", "has no line for rank 0"),
        ("-rf FILE -H a", "rank 0=b slot=0", ":1: b is not one of the job's hosts"),
        ("-rf FILE -H a", "rank 0=+n1 slot=0", ":1: there is no host +n1"),
        ("-H a,small --cpu-list 1,5", "", "on small, in the CPU list, there is no core 5"),
        ("-H a,small -bind-to user:0,9", "", "on small, the job may not use processor 9; it has 0-1"),
        ("-H small:3 --bind-to core:no-overload", "", "on small, the binding that was asked for does not"),
        ("-n 9 --map-by :NOOVERSUBSCRIBE", "", "9 ranks do not fit in 8 free slots"),
        ("-hosts a,b -rankmap 0,2", "", "there is no host 2; the job's are 0 to 1"),
        ("I_MPI_PIN_PROCESSOR_LIST=0,1023", "", "may not use processor 1023"),
        ("WEFT_WORLD_SIZE=2 -bind-to user:1023", "", "may not use processor 1023"),
        ("-nolocal", "", "leaves the job no host"),
    ] {
        let message = plan(line, text).unwrap_err();
        assert!(message.contains(expected), "{line}: {message}");
    }
}
