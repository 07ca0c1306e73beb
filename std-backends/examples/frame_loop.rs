//! A frame loop. A pool moves particles, and the main thread draws them within a budget for each tick.
#![forbid(unsafe_code)]

use epochal::prelude::*;
use epochal::{Error, MainThreadScheduler};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

const GROUPS: usize = 16;
const PARTICLES: usize = 20_000;
const WIDTH: usize = 256;
const BUDGET: Duration = Duration::from_micros(500);

/// A position and a speed for each particle.
type Group = Vec<[f32; 2]>;
type Pixels = [u32; WIDTH];

fn new_group(number: usize) -> Group {
    Vec::from_iter((0..PARTICLES).map(|it| [it as f32 / PARTICLES as f32, number as f32 / 100.0]))
}

fn advance(group: &mut Group) {
    for [position, speed] in group {
        *speed -= 0.01 * *position;
        *position += *speed;
    }
}

fn draw(group: &Group, pixels: &mut Pixels) {
    group.iter().for_each(|[position, _]| pixels[(position.abs() * 100.0) as usize % WIDTH] += 1);
}

/// Like a window's handle, it is kept in an `Rc`.
struct Screen {
    pixels: RefCell<Pixels>,
    /// That of this tick, and how many tasks have ended after it.
    deadline: Cell<Instant>,
    overruns: Cell<u32>,
    longest_task: Cell<Duration>,
}

/// Returns the picture, and the longest tick and task.
fn run(frames: usize) -> Result<(Pixels, [Duration; 2]), Error> {
    let (pool, main) = (PoolScheduler::new(1)?, MainThreadScheduler::new());
    let (deadline, pixels) = (Instant::now().into(), [0; WIDTH].into());
    let screen =
        Rc::new(Screen { pixels, deadline, overruns: 0.into(), longest_task: Cell::default() });
    let (mut groups, mut longest_tick) =
        (Vec::from_iter((0..GROUPS).map(|it| Async::new(new_group(it)))), Duration::ZERO);
    for _ in 0..frames {
        let draws = Vec::from_iter(groups.iter_mut().map(|group| {
            pool.submit(group.write(), advance);
            let screen = screen.clone();
            main.submit_local(group.read(), move |group| {
                let start = Instant::now();
                draw(group, &mut screen.pixels.borrow_mut());
                screen.longest_task.update(|longest| longest.max(start.elapsed()));
                screen
                    .overruns
                    .update(|count| count + u32::from(Instant::now() > screen.deadline.get()));
            })
        }));
        while !draws.iter().all(|draw| draw.is_finished()) {
            let start = Instant::now();
            screen.deadline.set(start + BUDGET);
            main.run_until(start + BUDGET);
            longest_tick = longest_tick.max(start.elapsed());
            assert!(screen.overruns.take() <= 1, "a tick went on after its budget and one task");
            // A real loop handles its events here.
            std::thread::yield_now();
        }
        main.block_on(epochal::when_all(draws))?;
    }
    Ok((*screen.pixels.borrow(), [longest_tick, screen.longest_task.get()]))
}

fn run_serially(frames: usize) -> Pixels {
    let mut pixels = [0; WIDTH];
    for mut group in (0..GROUPS).map(new_group) {
        (0..frames).for_each(|_| (advance(&mut group), draw(&group, &mut pixels)).1);
    }
    pixels
}

fn main() -> Result<(), Error> {
    let (pixels, [tick, task]) = run(200)?;
    assert_eq!(pixels, run_serially(200));
    println!(
        "200 frames equal the serial run. The budget is {BUDGET:?}, the longest task took {task:.0?}, and the longest tick {tick:.0?}."
    );
    Ok(())
}

#[test]
fn it_equals_the_serial_run() {
    assert_eq!(run(10).unwrap().0, run_serially(10));
}
