use super::*;

#[test]
fn a_rank_that_never_releases_its_transports_is_named() {
    let criu = weft_checkpoint::Criu::from_settings().unwrap();
    let job = Job {
        name: String::new(),
        programs: Vec::new(),
        hosts: vec!["here".into()],
        host_of_rank: vec![0],
        universe_size: 1,
        universe: Default::default(),
        parent_port: None,
        forwarded: Vec::new(),
        libraries: None,
        binding: Default::default(),
        streams: Default::default(),
        input_rank: None,
        input_is_inherited: false,
        grace: Duration::ZERO,
        host_timeout: None,
        checkpoints: Some(Checkpoints { folder: "saved".into(), criu, interval: None, restart: None }),
    };
    let mut checkpointer = Checkpointer::new(&job, 0).unwrap();
    let (line, _ranks_end) = Line::pair().unwrap();
    checkpointer.ranks.push(RankLink { rank: 0, line: Some(line), owed: 0, is_held: false, pid: 0 });
    assert!(checkpointer.obey(Step::Release).is_none() && checkpointer.events().is_empty());
    checkpointer.deadline = checkpointer.deadline.map(|_| Instant::now());
    assert!(
        matches!(&checkpointer.events()[..], [Event::Progress(Err(why))] if why.contains("0 gave no answer"))
    );
}
