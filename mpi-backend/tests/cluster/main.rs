//! The cluster's tests. This program starts copies of itself under `mpirun`, and each rank of a job
//! then runs the same cases in the same order. An argument selects the cases whose names contain it, and
//! `MPIRUN` another launcher.

#[cfg(feature = "cuda")]
mod arrays;
mod departures;
mod jobs;
mod messages;
mod mixed_programs;
mod modes;
mod programs;
mod rig;
mod scale;
mod values;

use std::env;
use std::io::ErrorKind;
use std::process::{Command, ExitCode};

const JOB: &str = "EPOCHAL_MPI_TEST_JOB";

/// Other implementations of MPI ignore these.
const OPEN_MPI_OPTIONS: [(&str, &str); 5] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
];

fn main() -> ExitCode {
    let filter = env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    let Ok(name) = env::var(JOB) else { return launch(&filter) };
    rig::start_deadline(&name);
    (jobs::JOBS.iter().find(|job| job.name == name).expect("it names a job").run)(&filter);
    ExitCode::SUCCESS
}

fn launch(filter: &str) -> ExitCode {
    let program = env::current_exe().expect("this program has a path");
    for job in jobs::JOBS.iter().filter(|job| job.name == "cases" || job.name.contains(filter)) {
        for ranks in job.ranks {
            println!("{}, on {ranks} ranks", job.name);
            let mut mpirun = Command::new(env::var_os("MPIRUN").unwrap_or("mpirun".into()));
            mpirun.args(["-n", &ranks.to_string()]).arg(&program).arg(filter);
            match mpirun.envs(OPEN_MPI_OPTIONS).env(JOB, job.name).status() {
                Ok(status) if status.success() => {}
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    println!("skipped: these tests need mpirun, which is not on the PATH");
                    return ExitCode::SUCCESS;
                }
                outcome => {
                    println!("FAILED: {outcome:?}");
                    return ExitCode::FAILURE;
                }
            }
        }
    }
    println!("all passed");
    ExitCode::SUCCESS
}
