use proptest::prelude::*;

use super::*;

fn options(line: &str) -> Result<Options> {
    match parse_with(line.split(' ').map(Into::into).collect(), BTreeMap::new())? {
        Request::Run(options) => Ok(*options),
        _ => Err("not a job".into()),
    }
}

#[test]
fn both_peers_spellings_mean_the_same() {
    let open_mpi = options("--np=4 -x A=b=c --wd d --tag-output --stdin 2 x -n");
    let hydra = options("-n 4 -genv A b=c -wdir d -l -s 2 -- x -n");
    assert_eq!(format!("{:?}", open_mpi.unwrap()), format!("{:?}", hydra.unwrap()));
}

#[test]
fn a_refusal_names_the_option_and_the_fix() {
    for (line, expected) in [
        ("-n 0 x", "-n: \"0\" is not a number from 1"),
        ("-n 99999999999 x", "-n: \"99999999999\" is not a number from 1"),
        ("-n", "write this option as: -n N"),
        ("-l=1 x", "write this option as: -l"),
        ("-n 2", "no program"),
        ("x : : y", "no program"),
        ("--hostfiel h x", "did you mean -hostfile?"),
        ("--bind-to cor x", "hwthread, core"),
        ("--cpu-list 0,x x", "--cpu-list: \"x\" is not a number or a range"),
        ("-bind-to user:3-1 x", "3-1 runs backwards"),
        ("--map-by core:wide x", "\"wide\" is not one of PE=N"),
        ("-genv I_MPI_PIN_DOMAIN [g] x", "I_MPI_PIN_DOMAIN: \"g\" is not a hexadecimal mask"),
        ("-outfile-pattern %q x", "after %, write r"),
        ("-rankmap (vector,(0,2)) x", "-rankmap: \"(vector,(0,2))\" is not the hosts of"),
        ("-rankmap [(0,1048576,1)]x1048576 x", "up to 1048576 ranks"),
        ("--timeout soon x", "not a number of seconds"),
        ("-x =1 x", "no name"),
        ("-host -oProxyCommand=x x", "not a host name"),
    ] {
        let message = options(line).unwrap_err();
        assert!(message.contains(expected), "{line}: {message}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_programs_arguments_are_never_read_as_options(arguments in proptest::collection::vec("-{0,2}[a-z=]{0,4}", 0..6)) {
        let command: Vec<OsString> = ["x".to_owned()].into_iter().chain(arguments).map(Into::into).collect();
        let Ok(Request::Run(options)) = parse(command.clone()) else { panic!() };
        prop_assert_eq!(&options.programs[0].1, &command);
    }

    #[test]
    fn any_value_is_taken_or_refused_by_name(
        name in "-(n|x|genv|host|map-by|bind-to|timeout|stdin|npersocket|rank-by|cpu-list|cpu-bind|membind|output|display|outfile)",
        value in "(ppr:|core:|pe=|user:|list:|bind:)?[a-z0-9:=,.%+-]{0,12}",
    ) {
        if let Err(message) = parse_words(format!("{name} {value} x y").split(' ').map(Into::into).collect()) {
            prop_assert!(message.starts_with(&name), "{}", message);
        }
    }
}
