use super::*;
use flate2::Compression;
use flate2::write::GzEncoder;

const SYMMETRIC: &str = "%%MatrixMarket matrix coordinate real symmetric\n";
const GENERAL: &str = "%%MatrixMarket matrix coordinate real general\n";

fn run_with(words: &str) -> Result<Report, String> {
    run(&Arguments::parse_from(["cholesky"].into_iter().chain(words.split_whitespace())))
}

fn run_file(content: impl AsRef<[u8]>, words: &str) -> Result<Report, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    let start = ["cholesky", file.path().to_str().unwrap()];
    run(&Arguments::parse_from(start.into_iter().chain(words.split_whitespace())))
}

fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// Why the file is refused, which must be one line of plain characters.
fn plain_refusal(content: impl AsRef<[u8]>) -> String {
    let refusal = run_file(content, "").unwrap_err();
    let (_path, reason) = refusal.split_once(": ").unwrap();
    assert!(reason.chars().all(|it| matches!(it, ' '..='~')), "{reason:?}");
    reason.into()
}

/// The second difference, whose determinant is `size + 1`, with `last` as its last entry.
fn second_difference(size: usize, last: f64) -> String {
    let rows = (1..size).map(|i| format!("{i} {i} 2\n{} {i} -1\n", i + 1));
    format!(
        "{SYMMETRIC}{size} {size} {}\n{}{size} {size} {last}\n",
        2 * size - 1,
        String::from_iter(rows)
    )
}

#[test]
fn any_tile_and_scheduler_gives_the_known_determinant() {
    for tile in [1, 7, 20, 21, usize::MAX] {
        for scheduler in ["--scheduler debug", "--threads 1", "--threads 3"] {
            let words = format!("--tile {tile} {scheduler}");
            let report = run_file(second_difference(20, 2.0), &words).unwrap();
            assert!((report.log_determinant - 21f64.ln()).abs() < 1e-12, "{words}: {report}");
            assert!(report.residual < 1e-13, "{words}: {report}");
        }
    }
}

#[test]
fn the_result_is_the_same_to_the_bit_on_every_scheduler() {
    let [debug, pool] = ["--scheduler debug", "--threads 4"]
        .map(|words| run_with(&format!("--size 100 --tile 16 {words}")).unwrap());
    assert_eq!((debug.log_determinant, debug.residual), (pool.log_determinant, pool.residual));
    assert!(pool.residual < 1e-13, "{pool}");
}

#[test]
fn the_task_count_is_what_the_pool_ran() {
    let pool = PoolScheduler::new(2).unwrap();
    let matrix = Tiles::from_fn(50, 8, tiles::covariance(50));
    let report = measure(&pool, &matrix, matrix.clone().map(Async::new), false).unwrap();
    assert_eq!((report.tasks, pool.counters().tasks), (84, 84));
}

#[test]
fn the_pictures_show_each_task_and_the_textbook_critical_path() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name).display().to_string();
    let read = |name| std::fs::read_to_string(path(name)).unwrap();
    let json = cfg!(feature = "perfetto").then_some(("run.json", "{"));
    for (name, start) in [("run.svg", "<svg")].into_iter().chain(json) {
        let words =
            format!("--size 48 --tile 16 --trace {} --graph {}", path(name), path("run.dot"));
        let summary = run_with(&words).unwrap().trace.unwrap().summary();
        let names = Vec::from_iter(summary.critical_tasks.iter().map(|(name, _)| name.as_str()));
        assert_eq!(
            (summary.tasks, names[0], names[1], names[names.len() - 1]),
            (10, "factor", "solve", "factor")
        );
        assert!(read(name).starts_with(start) && read(name).contains("update diagonal"));
        assert_eq!(read("run.dot").matches(" -> ").count(), 12);
    }
    let refusal = run_with(&format!("--size 4 --trace {}", path("no/folder.svg"))).unwrap_err();
    assert!(refusal.contains("folder.svg"), "{refusal}");
}

#[test]
fn the_numa_scheduler_names_the_feature_if_that_is_off() {
    let names_it =
        run_with("--size 4 --scheduler numa").is_err_and(|why| why.contains("--features numa"));
    assert_eq!(names_it, !cfg!(feature = "numa"));
}

#[cfg(feature = "numa")]
#[test]
fn the_numa_scheduler_gives_the_same_result_and_shows_the_nodes() {
    let [debug, numa] = ["debug", "numa"]
        .map(|name| run_with(&format!("--size 100 --tile 16 --scheduler {name}")).unwrap());
    assert_eq!((debug.log_determinant, debug.residual), (numa.log_determinant, numa.residual));
    assert!(numa.to_string().contains("\nnode "), "{numa}");
}

#[cfg(feature = "numa")]
#[test]
fn the_kernel_finds_each_row_of_tiles_on_its_numa_node() {
    let numa = NumaScheduler::new().unwrap();
    let status = numa.status();
    if let Some(why) = status.unbound {
        return eprintln!("skipped: {why}");
    }
    let mut values = numa::spread(&numa, &Tiles::from_fn(800, 200, |_, _| 1.0)).unwrap();
    for (row, arena) in values.rows.iter_mut().zip(status.arenas.iter().cycle()) {
        for tile in row {
            let middle = tile.get_wait().unwrap().col_as_slice(100);
            let nodes = epochal::numa::page_nodes(middle).unwrap();
            assert!(nodes.iter().all(|&node| node == Some(arena.memory_node)), "{nodes:?}");
            let check = |_: &mut _| assert_eq!(numa.current_node(), Some(arena.node));
            numa.scope(|scope| drop(scope.submit(tile.write(), check))).unwrap();
        }
    }
}

#[test]
fn the_residual_exposes_a_wrong_factor() {
    let matrix = Tiles::from_fn(10, 4, tiles::covariance(10));
    assert!(check::residual(&matrix, &matrix) > 0.01);
}

#[test]
fn every_layout_and_way_of_saving_reads_alike() {
    let files: [&[u8]; 7] = [
        b"%%MatrixMarket matrix coordinate real symmetric\n2 2 3\n1 1 4.0\n2 1 1e0\n2 2 3\n",
        b"%%MatrixMarket matrix coordinate integer general\n2 2 4\n1 1 4\n1 2 1\n2 1 1\n2 2 3",
        b"%%MatrixMarket matrix array real general\n2 2\n4\n1\n1\n3\n",
        b"%%MatrixMarket matrix array integer symmetric\n2 2\n4\n1\n3\n",
        b"\xef\xbb\xbf%%MatrixMarket matrix array real symmetric\r\n2 2\r\n4\r\n1\r\n3\r\n\r\n",
        b"%%MatrixMarket matrix array real symmetric \n% caf\xe9\n\n  2\t2 \n 4\n\n 1\n 3 \n \n",
        b"%%MatrixMarket matrix coordinate real symmetric\n2 2 4\n1 1 3\n1 1 1\n2 1 1\n2 2 3\n",
    ];
    for file in files {
        let report = run_file(file, "").unwrap();
        assert!((report.log_determinant - 11f64.ln()).abs() < 1e-14, "{}", file.escape_ascii());
    }
}

#[test]
fn a_bad_pivot_arrives_as_the_failure_of_a_task() {
    for scheduler in ["pool", "debug"] {
        let words = format!("--tile 4 --scheduler {scheduler}");
        let late = run_file(second_difference(10, 0.5), &words).unwrap_err();
        assert!(late.ends_with("not positive definite: pivot 10 is not positive"), "{late}");
        let early = run_file(format!("{SYMMETRIC}9 9 1\n1 1 1\n"), &words).unwrap_err();
        assert!(early.contains("pivot 2 "), "{early}");
    }
}

#[test]
fn an_unfit_matrix_gets_a_reason_on_one_line() {
    let header = |words| format!("%%MatrixMarket matrix coordinate {words}\n1 1 1\n");
    for (file, reason) in [
        (format!("{GENERAL}2 3 1\n1 1 1\n"), "not square"),
        (format!("{GENERAL}2 2 3\n1 1 2\n2 2 2\n1 2 1\n"), "not symmetric"),
        (format!("{SYMMETRIC}1 1 1\n1 1 NaN\n"), "not finite"),
        (format!("{SYMMETRIC}1 1 1\n1 1 1e999\n"), "not finite"),
        (format!("{SYMMETRIC}0 0 0\n"), "from 1 to 20000"),
        (format!("{SYMMETRIC}4000000000 4000000000 1\n1 1 1\n"), "from 1 to 20000"),
        (format!("{SYMMETRIC}1 1 1\n99999999999999999999999 1 1\n"), "too large"),
        (format!("{SYMMETRIC}2 2 3\n1 1 1\n"), "3 entries"),
        (format!("{SYMMETRIC}2 2 1\n3 1 1\n"), "not a valid"),
        (format!("{SYMMETRIC}2 2 1\n0 0 1\n"), "not a valid"),
        (format!("{SYMMETRIC}1 1 1\n1 1 one\n"), "1 1 one"),
        (header("complex general") + "1 1 1 0\n", "complex"),
        (header("pattern general") + "1 1\n", "pattern"),
        (String::new(), "not a valid"),
    ] {
        let refusal = run_file(&file, "").unwrap_err();
        assert!(refusal.contains(reason) && !refusal.contains('\n'), "{file}: {refusal}");
    }
    assert!(run_with("no-such.mtx").unwrap_err().starts_with("no-such.mtx: "));
    assert!(run_with("--size 20001").unwrap_err().contains("20000"));
    assert!(run_with("--tile 1").unwrap_err().contains("at least 8"));
}

#[test]
fn a_file_is_unpacked_if_it_is_gzip_whatever_its_name() {
    let (folder, plain) = (tempfile::tempdir().unwrap(), second_difference(20, 2.0));
    let windows = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
    let in_two_members = [gzip(&plain[..99]), gzip(&plain[99..])].concat();
    for content in [gzip(&plain), gzip(windows), in_two_members, plain.into()] {
        for path in ["a.mtx.gz", "a.mtx"].map(|name| folder.path().join(name)) {
            std::fs::write(&path, &content).unwrap();
            let report = run(&Arguments::parse_from(["cholesky".into(), path])).unwrap();
            assert!((report.log_determinant - 21f64.ln()).abs() < 1e-12, "{report}");
        }
    }
}

#[test]
fn gzip_data_that_is_cut_short_or_damaged_is_refused_as_that() {
    let whole = gzip(second_difference(20, 2.0));
    for length in 2..whole.len() {
        assert_eq!(plain_refusal(&whole[..length]), "the gzip data is cut short");
    }
    // The method, the data and the checksum.
    for position in [2, whole.len() / 2, whole.len() - 6] {
        let mut damaged = whole.clone();
        damaged[position] ^= 0x55;
        assert!(plain_refusal(damaged).starts_with("the gzip data is "), "byte {position}");
    }
}

#[test]
fn unpacking_stops_at_the_limit() {
    let mebibyte = gzip(vec![b' '; 1 << 20]);
    assert_eq!(text::unpack(&mebibyte, 1).unwrap().len(), 1 << 20);
    let refusal = text::unpack(&mebibyte.repeat(10_000), 1).unwrap_err();
    assert!(refusal.contains("more than 1 MiB"), "{refusal}");
}

#[test]
fn a_binary_file_is_refused_without_being_quoted() {
    let plain = second_difference(3, 2.0);
    let bytes = Vec::from_iter((0..=255).rev());
    let archive = [b"a/a.mtx".as_slice(), &[0; 505], plain.as_bytes()].concat();
    let utf_16 = Vec::from_iter(plain.encode_utf16().flat_map(u16::to_le_bytes));
    let after_a_header = [SYMMETRIC.as_bytes(), b"% caf\xe9\n\n", &bytes].concat();
    for (file, line) in [
        (gzip(&bytes), 1),
        (bytes, 1),
        (gzip(archive), 1),
        (gzip(gzip(&plain)), 1),
        (utf_16, 1),
        (after_a_header, 4),
    ] {
        let reason = plain_refusal(file);
        assert!(reason.contains(&format!("line {line} is not text")), "{reason}");
    }
    // The parser quotes these: a comment where the sizes should be, and a turn to right-to-left.
    for end in [b"% \xff\x1b[2J".as_slice(), "1 1 1\n1 1 \u{202e}2".as_bytes()] {
        assert!(plain_refusal([SYMMETRIC.as_bytes(), end].concat()).starts_with("not a valid"));
    }
}
