import java.nio.*;
import java.util.Arrays;
import java.util.Random;
import mpi.*;

class Datatypes extends Check {
    public static void boundsCountElements() throws Exception {
        Datatype column = Datatype.createIndexed(ints(1, 2), ints(1, 4), MPI.DOUBLE);
        Datatype wide = Datatype.createResized(column, -8, 80);
        holds(ints(wide.getLb(), wide.getExtent(), wide.getTrueLb(), wide.getTrueExtent(), wide.getSize()), -1, 10, 1,
                5, 3);
        holds(ints(MPI.DOUBLE_INT.getExtent(), MPI.DOUBLE_COMPLEX.getExtent()), 16, 2);
        wide.setName("wide");
        equal(wide.getName(), "wide");
        wide.free();
        that(wide.isNull() && MPI.DATATYPE_NULL.isNull());
        throwing(MPI.ERR_TYPE, () -> WORLD.send(new double[99], 1, wide, next, 0));
    }

    private static Datatype randomType(Random random, int depth) throws Exception {
        if (depth == 0) return random.nextBoolean() ? MPI.INT : MPI.SHORT_INT;
        Datatype old = randomType(random, depth - 1);
        int count = 1 + random.nextInt(3), far = 4 * 4 * 8 * depth * depth * depth;
        int[] lengths = {random.nextInt(3), 1};
        Datatype made = switch (random.nextInt(7)) {
            case 0 -> Datatype.createContiguous(count, old);
            case 1 -> Datatype.createVector(count, 2, 2 + random.nextInt(2), old);
            case 2 -> Datatype.createHVector(count, 1, far + random.nextInt(4), old);
            case 3 -> Datatype.createIndexed(lengths, ints(1 + random.nextInt(2), 0), old);
            case 4 -> Datatype.createHIndexed(lengths, ints(far, random.nextInt(4)), old);
            case 5 -> Datatype.createStruct(lengths, ints(9, 0), new Datatype[] {old, MPI.LONG});
            default -> Datatype.createResized(old, 0, far);
        };
        if (depth > 1) old.free();
        return committed(made);
    }

    /** The library says what is right: it works on a direct buffer with no help from the bindings. */
    public static void arraysGetWhatDirectBuffersGet() throws Exception {
        Random random = new Random(rank);
        int ints = 1 << 15;
        int[] source = random.ints(ints).toArray();
        IntBuffer directSource = direct(source);
        for (int trial = 0; trial < 60; trial++) {
            Datatype type = randomType(random, trial % 4);
            int count = 1 + random.nextInt(2), room = count + random.nextInt(2);
            int[] array = random.ints(ints).toArray();
            IntBuffer wanted = direct(array);
            MPI.COMM_SELF.sendRecv(directSource, count, type, 0, 0, wanted, room, type, 0, 0);
            MPI.COMM_SELF.sendRecv(source, count, type, 0, 0, array, room, type, 0, 0);
            that(IntBuffer.wrap(array).equals(wanted));
        }
    }

    public static void packingGoesOnFromAPosition() throws Exception {
        byte[] packed = new byte[WORLD.packSize(2, MPI.INT) + WORLD.packSize(1, MPI.DOUBLE)];
        int position = WORLD.pack(ints(rank, 7), 2, MPI.INT, packed, 0);
        int end = WORLD.pack(new double[] {2.5}, 1, MPI.DOUBLE, packed, position);
        throwing(MPI.ERR_BUFFER, () -> WORLD.pack(ints(1), 1, MPI.INT, packed, end - 3));
        throwing(MPI.ERR_BUFFER, () -> WORLD.unpack(packed, -1, new int[1], 1, MPI.INT));
        WORLD.sendRecvReplace(packed, end, MPI.PACKED, next, 0, previous, 0);
        int[] first = new int[2];
        double[] second = new double[1];
        equal(WORLD.unpack(packed, WORLD.unpack(packed, 0, first, 2, MPI.INT), second, 1, MPI.DOUBLE), end);
        that(Arrays.equals(first, ints(previous, 7)) && second[0] == 2.5);
    }

    static class Particle extends Struct {
        final int kind = addByte(), letter = setOffset(2).addChar(), charge = addShort(2), id = addInt(),
                mass = addFloat(), time = addLong(), place = addDouble(3), nearest, spin;

        Particle() throws MPIException {
            nearest = addStruct(MPI.doubleInt, 2);
            spin = addData(MPI.FLOAT_COMPLEX, 2);
        }

        @Override
        protected Data newData() {
            return new Data();
        }

        class Data extends Struct.Data {
            void fill(int seed) throws MPIException {
                putByte(kind, (byte) seed);
                putChar(letter, (char) (seed + 1));
                putShort(charge, 1, (short) (seed + 2));
                putInt(id, seed + 3);
                putFloat(mass, seed + 4);
                putLong(time, seed + 5);
                putDouble(place, 2, seed + 6);
                neighbour().putIndex(seed + 7);
                FloatComplex.get(getBuffer(MPI.FLOAT_COMPLEX, spin, 1)).putImag(seed + 8);
            }

            DoubleInt.Data neighbour() {
                return getData(MPI.doubleInt, nearest, 1);
            }

            int[] values() {
                return ints(getByte(kind), getChar(letter), getShort(charge, 1), getInt(id), (int) getFloat(mass),
                        (int) getLong(time), (int) getDouble(place, 2), neighbour().getIndex(),
                        (int) FloatComplex.get(getBuffer(MPI.FLOAT_COMPLEX, spin), 1).getImag());
            }
        }
    }

    public static void structsTravel() throws Exception {
        Particle particle = new Particle();
        equal(particle.getExtent(), 96);
        ByteBuffer sent = MPI.newByteBuffer(2 * 96);
        byte[] got = new byte[96];
        Particle.Data second = particle.getData(sent, 1);
        second.fill(10 * rank);
        WORLD.sendRecv(second.getBuffer(), 1, particle.getType(), next, 0, got, 1, particle.getType(), previous, 0);
        Particle.Data received = particle.getData(got);
        holds(received.values(), java.util.stream.IntStream.range(0, 9).map(i -> 10 * previous + i).toArray());
        throwing(IllegalStateException.class, particle::addInt);
    }

    public static void pairsFindTheRankWithTheMost() throws Exception {
        int value = rank == 1 ? 9 : -rank;
        byte[] pairs = new byte[32];
        Int2.Data ints = MPI.int2.getData(pairs, 1);
        ints.putValue(value);
        ints.putIndex(rank);
        WORLD.allReduce(pairs, 2, MPI.INT2, MPI.MINLOC);
        holds(ints(ints.getValue(), ints.getIndex()), -2, 2);
        ShortInt.Data shorts = MPI.shortInt.getData(pairs, 1);
        shorts.putValue((short) value);
        shorts.putIndex(rank);
        WORLD.allReduce(pairs, 2, MPI.SHORT_INT, MPI.MAXLOC);
        holds(ints(shorts.getValue(), shorts.getIndex()), 9, 1);
        LongInt.Data longs = MPI.longInt.getData(pairs, 1);
        longs.putValue(value);
        longs.putIndex(rank);
        WORLD.allReduce(pairs, 2, MPI.LONG_INT, MPI.MINLOC);
        holds(ints((int) longs.getValue(), longs.getIndex()), -2, 2);
        FloatInt.Data floats = MPI.floatInt.getData(pairs, 1);
        floats.putValue(value);
        floats.putIndex(rank);
        WORLD.allReduce(pairs, 2, MPI.FLOAT_INT, MPI.MAXLOC);
        holds(ints((int) floats.getValue(), floats.getIndex()), 9, 1);
        DoubleInt.Data doubles = MPI.doubleInt.getData(pairs, 1);
        doubles.putValue(value);
        doubles.putIndex(rank);
        WORLD.allReduce(pairs, 2, MPI.DOUBLE_INT, MPI.MINLOC);
        holds(ints((int) doubles.getValue(), doubles.getIndex()), -2, 2);
    }

    public static void complexNumbersMultiply() throws Exception {
        FloatComplex single = FloatComplex.get(new float[4], 1);
        single.putReal(1);
        single.putImag(1);
        WORLD.allReduce(single.getBuffer(), 1, MPI.FLOAT_COMPLEX, MPI.PROD);
        that(single.getReal() == -2 && single.getImag() == 2);
        DoubleComplex twice = DoubleComplex.get(MPI.newByteBuffer(32), 1);
        twice.putReal(0);
        twice.putImag(2);
        WORLD.allReduce(twice.getBuffer(), 1, MPI.DOUBLE_COMPLEX, MPI.PROD);
        that(twice.getReal() == 0 && twice.getImag() == -8);
    }
}
