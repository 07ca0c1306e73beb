//! The policy, in simulated time.

use super::*;

const KIND: Kind = ("task", 0);

/// Seconds for one task: its work on the host and on the device, and its copy to the device.
#[derive(Clone, Copy)]
struct Costs([f64; 2], f64);

fn candidate(place: usize, copy: f64) -> Candidate {
    Candidate { place, copies: place as f64 * copy, way_back: place as f64 * copy }
}

/// Runs that many independent tasks on two host workers and a device, which takes `warm_up` longer for its first. Returns when
/// the last ends and the results have been fetched, and how many ran in each of those places.
fn simulate(
    tasks: usize,
    Costs(work, copy): Costs,
    mut warm_up: f64,
    places: &[usize],
) -> (f64, [usize; 2]) {
    let (mut model, mut running, mut now, mut counts) =
        (Model::new(2, 1), Vec::new(), 0f64, [0; 2]);
    let (mut workers, mut link) = ([vec![0f64; 2], vec![0.0]], 0f64);
    loop {
        while counts[0] + counts[1] < tasks {
            let estimate = |&place: &usize| model.estimate(KIND, candidate(place, copy), 0.0);
            let estimates = Vec::from_iter(places.iter().map(estimate));
            let Some(choice @ Choice { estimate: Estimate { place, .. }, .. }) =
                model.choose(KIND, &estimates, 0.0, now)
            else {
                break;
            };
            let (mut arrives, mut extra) = (now, 0.0);
            if place != HOST {
                link = link.max(now) + copy;
                (arrives, extra) = (link, std::mem::take(&mut warm_up));
            }
            let worker = workers[place].iter_mut().min_by(|a, b| a.total_cmp(b)).unwrap();
            *worker = worker.max(arrives) + work[place] + extra;
            let sample = Sample {
                seconds: work[place] + extra,
                is_upper_bound: false,
                is_doubtful: extra > 0.0,
            };
            running.push((*worker, choice, sample));
            counts[place] += 1;
        }
        running.sort_by(|a, b| b.0.total_cmp(&a.0));
        let Some((end, choice, sample)) = running.pop() else {
            return (now + counts[1] as f64 * copy, counts);
        };
        now = end;
        model.end(KIND, choice, Some(sample));
    }
}

#[test]
fn it_ends_within_15_percent_of_the_best_fixed_place() {
    let cases = [
        Costs([20.0, 1.0], 0.1),
        Costs([1.0, 20.0], 0.1),
        Costs([1.0, 0.1], 10.0),
        Costs([2.0, 1.0], 0.1),
    ];
    for (costs, tasks) in cases.into_iter().flat_map(|costs| [(costs, 400), (costs, 4000)]) {
        let [placed, host, device] =
            [&[0, 1][..], &[0], &[1]].map(|places| simulate(tasks, costs, 0.0, places));
        assert_eq!(placed.1[0] + placed.1[1], tasks);
        assert!(
            placed.0 <= 1.15 * host.0.min(device.0),
            "{placed:?}, against {host:?} and {device:?}"
        );
    }
}

#[test]
fn places_that_are_as_fast_as_each_other_share_the_work() {
    let (_, [host, device]) = simulate(400, Costs([2.0, 1.0], 0.1), 0.0, &[0, 1]);
    assert!(host.abs_diff(device) < 10, "{host} and {device}");
}

#[test]
fn a_slow_first_launch_does_not_put_the_device_off() {
    let (_, [host, _]) = simulate(400, Costs([20.0, 1.0], 0.1), 100.0, &[0, 1]);
    assert!(host < 80, "{host} of 400 ran on the host");
}

#[test]
fn a_task_does_not_go_to_an_idle_host_to_wait_for_a_busy_device() {
    let mut model = Model::new(2, 1);
    let choose = |model: &mut Model, inputs_due| {
        let estimates = [0, 1].map(|place| model.estimate(KIND, candidate(place, 0.0), inputs_due));
        model.choose(KIND, &estimates, 0.0, 0.0).unwrap()
    };
    for seconds in [1.0, 5.0] {
        let trial = choose(&mut model, 0.0);
        model.end(KIND, trial, Some(Sample { seconds, is_upper_bound: false, is_doubtful: false }));
    }
    assert!((0..20).all(|before| choose(&mut model, f64::from(before)).estimate.place == 1));
    assert_eq!(choose(&mut model, 0.0).estimate.place, HOST);
}

#[test]
fn a_trial_that_never_runs_is_made_again() {
    let mut model = Model::new(1, 2);
    let estimates = [1, 2].map(|place| model.estimate(KIND, candidate(place, 0.0), 0.0));
    let trial = model.choose(KIND, &estimates, 0.0, 0.0).unwrap();
    assert!(trial.is_trial && model.choose(KIND, &estimates, 0.0, 0.0).is_none());
    model.end(KIND, trial, None);
    assert_eq!(model.choose(KIND, &estimates, 0.0, 0.0), Some(trial));
}

#[test]
fn an_array_moves_once_its_tasks_have_lost_what_that_costs() {
    let mut model = Model::new(2, 1);
    let mut choose = |forgone| {
        let estimates = [0, 1].map(|place| model.estimate(KIND, candidate(place, 5.0), 0.0));
        let choice = model.choose(KIND, &estimates, forgone, 0.0).unwrap();
        let seconds = [1.0, 0.1][choice.estimate.place];
        model.end(
            KIND,
            choice,
            Some(Sample { seconds, is_upper_bound: false, is_doubtful: false }),
        );
        choice.estimate.place
    };
    assert_eq!([0.0, 0.0, 0.0, 9.0, 9.5].map(&mut choose), [1, HOST, HOST, HOST, 1]);
}
