use super::*;

#[test]
fn a_rank_that_never_releases_its_transports_is_named() {
    let criu = weft_checkpoint::Criu::from_settings().unwrap();
    let job = Job {
        hosts: vec!["here".into()],
        host_of_rank: vec![0],
        checkpoints: Some(Checkpoints { folder: "saved".into(), criu, interval: None, restart: None }),
        ..Job::default()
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
