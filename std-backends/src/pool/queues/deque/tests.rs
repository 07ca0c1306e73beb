use super::*;

#[cfg(not(loom))]
#[test]
fn behaves_like_a_plain_deque_across_growth_and_wrap_around() {
    let mut owner = new();
    let stealer = owner.stealer();
    owner.deque.word.store(u64::from(u32::MAX - 40) * OLDEST, Relaxed);
    let mut model = std::collections::VecDeque::new();
    let mut random = crate::random::Random(1);
    for item in 0..40_000 {
        // Phases of filling and of draining.
        match random.below(if item / 5_000 % 2 == 0 { 400 } else { 12 }) {
            0 => {
                let count = model.len().div_ceil(2).min(MOST_STOLEN as usize);
                assert!(stealer.steal().into_iter().flatten().eq(model.drain(..count)));
            }
            1..4 => assert_eq!(owner.pop(), model.pop_back()),
            4..8 => {
                model.push_front(item);
                assert_eq!(owner.rotate(item).ok(), model.pop_back());
            }
            8 => owner.trim(),
            10 if item % 8 == 0 => {
                assert!(owner.reverse());
                model.make_contiguous().reverse();
            }
            9 => {
                owner.extend(&mut [item; 3].into_iter());
                model.extend([item; 3]);
            }
            _ => {
                owner.push(item).unwrap();
                model.push_back(item);
            }
        }
    }
}

#[cfg(not(loom))]
#[test]
fn a_stalled_thief_makes_a_full_ring_refuse_and_loses_nothing() {
    let mut owner = new();
    let stealer = owner.stealer();
    owner.extend(&mut (0..300));
    let stolen = stealer.steal().unwrap();
    assert!(stealer.steal().is_none());
    assert_eq!(owner.rotate(-1), Err(-1));
    let refused = (300..).find(|&item| owner.push(item).is_err()).unwrap();
    assert!(stolen.eq(0..128));
    owner.push(refused).unwrap();
    assert!(std::iter::from_fn(|| owner.pop()).eq((128..=refused).rev()));
}

#[cfg(loom)]
#[test]
fn each_item_goes_to_one_thread() {
    use crate::sync::thread;
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(|| {
        let mut owner = new();
        let stealer = owner.stealer();
        let stealer = Arc::new(stealer);
        owner.push(0).unwrap();
        let thieves = [(); 2].map(|()| {
            let stealer = stealer.clone();
            thread::spawn(move || Vec::from_iter(stealer.steal().into_iter().flatten()))
        });
        let mut all = Vec::from_iter((1..4).filter_map(|item| owner.push(item).err()));
        owner.reverse();
        let (Ok(item) | Err(item)) = owner.rotate(4);
        all.push(item);
        all.extend(std::iter::from_fn(|| owner.pop()));
        all.extend(thieves.into_iter().flat_map(|thief| thief.join().unwrap()));
        all.sort_unstable();
        assert_eq!(all, [0, 1, 2, 3, 4]);
    });
}
