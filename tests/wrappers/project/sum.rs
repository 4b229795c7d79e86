use mpi::collective::SystemOperation;
use mpi::traits::{Communicator, CommunicatorCollectives};

fn main() {
    let universe = mpi::initialize().unwrap();
    let (world, mut sum) = (universe.world(), 0);
    world.all_reduce_into(&(world.rank() + 1), &mut sum, SystemOperation::sum());
    if world.rank() == 0 {
        println!("sum {sum}");
    }
}
