use super::*;
use crate::protocol::Stall;
use proptest::prelude::*;

fn tokens() -> impl Strategy<Value = Token> {
    let segment =
        (any::<u16>(), proptest::option::of(1..1u64 << 40)).prop_map(|(thread, until)| Segment { thread, until });
    let segments = proptest::collection::vec(segment, 0..2 * MOST_PLAIN_SEGMENTS);
    let deviation =
        (any::<(u16, u8)>(), 0..1u64 << 40).prop_map(|((thread, choice), step)| Deviation { thread, step, choice });
    let deviations = proptest::option::of(proptest::collection::vec(deviation, 0..4));
    let schedule = (1..=MOST_THREADS, 1..=MOST_RUNS, any::<(u64, bool, Option<(u64, u64)>)>(), segments, deviations);
    let method = prop_oneof![
        schedule.prop_map(|(copies, runs, (seed, real_cores, scenario), segments, deviations)| {
            let setup = Setup::new(Flavor::Explore, Shape { copies, runs }, seed).following(segments);
            let resources = numbers::SEPARABLE.iter().take(seed as usize % 5).map(|kind| (*kind, format!("é{seed}")));
            let apart = Apart { tmpdir: seed % 2 == 0, resources: resources.collect() };
            let scenario = scenario.map(|(seed, omitted)| Scenario::Given { seed, omitted });
            let setup = Setup { scenario, apart, ..setup };
            Method::Schedule(setup.with(|scheduling| {
                let modes = [TaskMode::Usual, TaskMode::InOrder, TaskMode::AnyOrder, TaskMode::OnWorkers];
                (scheduling.real_cores, scheduling.tasks) = (real_cores, modes[(seed >> 8) as usize % 4]);
                if seed % 7 < 3 {
                    let stall = Stall { thread: seed as u16, moment: seed >> 40, nanos: seed >> 30 };
                    scheduling.timing = Timing {
                        short_timeout: (seed % 7 > 0).then_some(std::time::Duration::from_nanos(seed >> 20)),
                        stall: (seed % 7 < 2).then_some(stall),
                        sites_under_test: vec![seed >> 48; seed as usize % 2],
                        child_seed: (seed % 2 == 0).then_some(seed >> 36),
                        ..Timing::default()
                    };
                }
                if let Some(deviations) = deviations {
                    (scheduling.memory_model, scheduling.deviations) = (MemoryModel::C11, deviations);
                }
            }))
        }),
        (any::<u64>(), 1..=MOST_ROUNDS).prop_map(|(seed, rounds)| Method::Search {
            seed,
            threads: 10,
            runs: 20,
            tasks: seed % 3 == 0,
            memory_model: if seed % 2 == 0 { MemoryModel::Sc } else { MemoryModel::C11 },
            rounds
        }),
        Just(Method::Model),
    ];
    let lead = (1..=MOST_ROUNDS, proptest::collection::vec(any::<u16>(), 0..7));
    let lead = proptest::option::of(lead.prop_map(|(round, aims)| Lead { round, aims }));
    (any::<(u32, Option<u32>, u32, u16, Option<u32>)>(), method, lead).prop_map(
        |((test, partner, build, failure, mutant), method, lead)| Token {
            lead,
            mutant,
            test,
            partner,
            build,
            failure,
            method,
        },
    )
}

proptest! {
    #![proptest_config(crate::seeded_properties())]

    #[test]
    fn a_token_reads_back_as_it_was_written(token in tokens()) {
        prop_assert_eq!(Token::decode(&token.encode()), Ok(token));
    }

    #[test]
    fn a_cut_or_changed_token_is_refused(token in tokens(), at: proptest::sample::Index, other in "[a-zA-Z0-9]") {
        let text = token.encode();
        let at = at.index(text.len());
        prop_assert!(Token::decode(&text[..at]).is_err());
        let changed = format!("{}{other}{}", &text[..at], &text[at + 1..]);
        prop_assert_eq!(Token::decode(&changed).is_ok(), changed == text);
    }
}
