use super::*;
use epochal_contract::child::passes;
use epochal_contract::heap::CountingHeap;
use epochal_contract::support::until;
use flate2::read::MultiGzDecoder;
use std::{fs, thread};

#[global_allocator]
static HEAP: CountingHeap = CountingHeap::new();

const CHUNK: usize = CHUNK_BYTES as usize;

epochal_contract::tests! {

fn a_file_comes_back_whole_and_in_order() {
    for len in [0, 1, CHUNK, 3 * CHUNK + 7] {
        let folder = tempfile::tempdir().unwrap();
        let [input, output] = ["in", "in.gz"].map(|name| folder.path().join(name));
        let (bytes, mut back) = (Vec::from_iter((0..len).map(|at| (at / 9973) as u8)), Vec::new());
        fs::write(&input, &bytes).unwrap();
        run(&Arguments { input, output: output.clone() }, &StopToken::new()).unwrap();
        MultiGzDecoder::new(File::open(output).unwrap()).read_to_end(&mut back).unwrap();
        assert!(back == bytes, "{len} bytes");
    }
}

fn a_bad_input_or_an_existing_output_is_an_error_and_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let [kept, absent] = ["kept", "absent"].map(|name| folder.path().join(name));
    fs::write(&kept, "precious").unwrap();
    for (input, output) in [(&*absent, &absent), (folder.path(), &absent), (&kept, &kept)] {
        let arguments = Arguments { input: input.into(), output: output.clone() };
        assert!(run(&arguments, &StopToken::new()).is_err());
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    assert_eq!(fs::read(kept).unwrap(), b"precious");
}

}

#[test]
fn memory_does_not_grow_with_the_file() {
    passes(|| {
        let (pool, input) = (PoolScheduler::new(2).unwrap(), io::repeat(7).take(48 * CHUNK_BYTES));
        let usage =
            HEAP.measure(|| compress(&pool, &StopToken::new(), || Ok(input), io::sink()).unwrap());
        assert!(usage.peak < 12 * CHUNK, "{usage:?}");
    });
}

#[cfg(unix)]
#[test]
fn ctrl_c_stops_an_endless_file_and_leaves_nothing_behind() {
    let printed = passes(|| {
        let folder = tempfile::tempdir().unwrap();
        let files = || fs::read_dir(folder.path()).unwrap().map(Result::unwrap);
        let arguments = Arguments { input: "/dev/zero".into(), output: folder.path().join("out") };
        thread::scope(|threads| {
            let program = threads.spawn(|| run_until_ctrl_c(&arguments));
            until(|| files().any(|file| file.metadata().unwrap().len() > 0));
            // SAFETY: it has no precondition.
            unsafe { libc::raise(libc::SIGINT) };
            assert_eq!((program.join().unwrap(), files().count()), (130, 0));
        });
    });
    assert!(printed.starts_with("stopped; ") && printed.lines().count() == 1, "{printed}");
}
