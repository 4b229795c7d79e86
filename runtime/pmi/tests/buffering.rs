//! What a rank has printed through C when it is killed. The test reruns this program as that rank.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use weft_pmi::{Client, Job, Request, Server};

const TEST: &str = "standard_output_is_buffered_as_the_setting_says";

#[test]
fn standard_output_is_buffered_as_the_setting_says() {
    if std::env::var_os("PMI_FD").is_some() {
        let _client = Client::connect().unwrap();
        // SAFETY: the format has no conversions, and nothing needs clearing up.
        unsafe {
            libc::printf(c"<line\nrest".as_ptr());
            libc::_exit(0);
        }
    }
    for (mode, expected) in [("", Some("line\n")), ("none", Some("line\nrest")), ("full", None)] {
        let (near, far) = UnixStream::pair().unwrap();
        let variables =
            [("PMI_FD", "0"), ("PMI_RANK", "0"), ("PMI_SIZE", "1"), ("WEFT_STDOUT_BUFFERING", mode)];
        let rank = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", TEST])
            .envs(variables)
            .stdin(OwnedFd::from(far))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut server = Server::new(&Job { name: "job", universe_size: 1, hosts: &[0] });
        for line in BufReader::new(&near).lines().map_while(Result::ok) {
            if let Request::Init(answer) | Request::Query(answer) = server.handle(line.as_bytes(), 0).unwrap()
            {
                (&near).write_all(answer.as_bytes()).unwrap();
            }
        }
        let output = rank.wait_with_output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        assert_eq!((output.status.code(), printed.split_once('<').map(|(_, own)| own)), (Some(0), expected));
    }
}
