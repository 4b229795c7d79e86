//! What `Client::connect` makes of a process's environment. Each case reruns this program as its rank.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use weft_pmi::{Client, Job, Request, Server};

const CHILDREN: &str = "TEST_CHILDREN";
const NAMESPACE: (&str, &str) = ("PMIX_NAMESPACE", "job");
const NO_LIBRARY: (&str, &str) = ("WEFT_PMIX_LIBRARY", "/absent/libpmix.so.2");

fn rerun(test: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", test, "--nocapture"]).stdout(Stdio::null()).stderr(Stdio::piped());
    command
}

/// In a rerun, connects, starts a line of descendants, and reports on standard error.
fn acted_as_rank(test: &str) -> bool {
    let Ok(children) = std::env::var(CHILDREN) else { return false };
    match Client::connect() {
        Ok(mut client) => {
            client.put("key", b"value").unwrap();
            assert_eq!(client.get(client.rank(), "key").unwrap(), b"value");
            eprintln!("rank {} of {}", client.rank(), client.size());
            if let Some(fewer) = children.parse::<u32>().unwrap().checked_sub(1) {
                let mut child = rerun(test);
                child.env(CHILDREN, fewer.to_string()).stderr(Stdio::inherit());
                // The first child gets the socket itself, and the second something else under its number.
                child.stdin(
                    client.lifeline().map_or(Stdio::null(), |fd| fd.try_clone_to_owned().unwrap().into()),
                );
                assert!(child.status().unwrap().success());
            }
            client.finalize().unwrap();
        }
        Err(error) => eprintln!("{error}"),
    }
    true
}

#[test]
fn a_process_runs_alone_only_when_it_was_started_alone() {
    let test = "a_process_runs_alone_only_when_it_was_started_alone";
    if acted_as_rank(test) {
        return;
    }
    let cases: [(&[(&str, &str)], &str); 18] = [
        (&[NAMESPACE, ("PMIX_RANK", "0"), NO_LIBRARY], "set WEFT_PMIX_LIBRARY"),
        (&[NAMESPACE, ("PMIX_RANK", "0"), NO_LIBRARY, ("SLURM_STEP_NUM_TASKS", "1")], "rank 0 of 1"),
        (&[], "rank 0 of 1"),
        (&[("SLURM_NTASKS", "4"), ("OMPI_COMM_WORLD_SIZE", "1")], "rank 0 of 1"),
        (&[("OMPI_COMM_WORLD_SIZE", "4"), ("WEFT_WORLD_SIZE", "4")], "rank 0 of 1"),
        (&[("OMPI_COMM_WORLD_SIZE", "4")], "started by Open MPI's mpirun"),
        (&[("PMI_SIZE", "4")], "start it with Weft's mpiexec"),
        (&[("PMI_SIZE", "4"), ("PMI_RANK", "1"), ("PMI_FD", "99")], "was closed"),
        (&[("PMI_FD", "x")], "not a whole number"),
        (&[("PMI_PORT", "host:1")], "-pmi-port"),
        (&[("SLURM_STEP_NUM_TASKS", "2")], "srun --mpi=pmi2"),
        (&[("FLUX_JOB_SIZE", "2")], "flux run -o pmi=simple"),
        (&[("JSM_NAMESPACE_SIZE", "2")], "started by jsrun"),
        (&[("PALS_LOCAL_SIZE", "2"), ("PALS_RANKID", "0")], "started by Cray PALS"),
        (&[("PALS_LOCAL_SIZE", "1"), ("PALS_RANKID", "1")], "started by Cray PALS"),
        (&[("ALPS_APP_PE", "1")], "started by aprun"),
        (&[("LSF_PM_TASKID", "2")], "started by blaunch"),
        (&[("FLUX_JOB_SIZE", "1"), ("ALPS_APP_PE", "0"), ("LSF_PM_TASKID", "1")], "rank 0 of 1"),
    ];
    for (variables, expected) in cases {
        let output =
            rerun(test).env_clear().env(CHILDREN, "0").envs(variables.iter().copied()).output().unwrap();
        let report = String::from_utf8(output.stderr).unwrap();
        assert!(report.contains(expected), "{variables:?}: {report}");
    }
}

#[test]
fn children_of_a_rank_leave_its_connection_alone() {
    let test = "children_of_a_rank_leave_its_connection_alone";
    if acted_as_rank(test) {
        return;
    }
    let (near, far) = UnixStream::pair().unwrap();
    let variables = [("PMI_FD", "0"), ("PMI_RANK", "2"), ("PMI_SIZE", "3"), (CHILDREN, "2")];
    let rank = rerun(test).envs(variables).stdin(OwnedFd::from(far)).spawn().unwrap();
    let mut server = Server::new(&Job { name: "job", universe_size: 3, hosts: &[0, 0, 0] });
    let mut commands = Vec::new();
    for line in BufReader::new(&near).lines().map(Result::unwrap) {
        let (Request::Init(answer) | Request::Query(answer) | Request::Finalize(answer)) =
            server.handle(line.as_bytes(), 0).unwrap()
        else {
            panic!("{line}")
        };
        (&near).write_all(answer.as_bytes()).unwrap();
        commands.extend(line.split(' ').next().map(String::from));
    }
    let report = String::from_utf8(rank.wait_with_output().unwrap().stderr).unwrap();
    assert_eq!(report, "rank 2 of 3\nrank 0 of 1\nrank 0 of 1\n");
    assert_eq!(commands, ["cmd=init", "cmd=put", "cmd=finalize"]);
}
