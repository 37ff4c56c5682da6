// Stands in for a vendor's XIL server. Its platform is target.py, on loopback. Every call to that takes 10 ms.
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Net.Sockets;
using System.Text.RegularExpressions;
using System.Threading;
using ASAM.XIL.Interfaces.Testbench;
using ASAM.XIL.Interfaces.Testbench.Common.Capturing;
using ASAM.XIL.Interfaces.Testbench.Common.Error;
using ASAM.XIL.Interfaces.Testbench.Common.ValueContainer;
using ASAM.XIL.Interfaces.Testbench.Common.ValueContainer.Enum;
using ASAM.XIL.Interfaces.Testbench.MAPort;

[assembly: System.Reflection.AssemblyVersion("2.2.0.0")]

namespace ASAM.XIL.Implementation.TestbenchFactory.Testbench {
    public class TestbenchFactory {
        public ITestbench CreateVendorSpecificTestbench(string vendor, string product, string version) => new Bench();
    }

    class Bench : ITestbench, IMAPortFactory, IValueFactory, ICapturingFactory, ICaptureResultWriter {
        public IMAPortFactory MAPortFactory => this;
        public IValueFactory ValueFactory => this;
        public ICapturingFactory CapturingFactory => this;
        public IMAPort CreateMAPort(string name) => new Port();
        public ICaptureResultWriter CreateCaptureResultMemoryWriter() => this;
        public IFloatValue CreateFloatValue(double value) => new Container(DataType.eFLOAT, value);
        public IIntValue CreateIntValue(long value) => new Container(DataType.eINT, value);
        public IUintValue CreateUintValue(ulong value) => new Container(DataType.eUINT, value);
        public IBooleanValue CreateBooleanValue(bool value) => new Container(DataType.eBOOLEAN, value ? 1 : 0);
        public IFloatVectorValue CreateFloatVectorValue(IList<double> value) => Of(DataType.eFLOAT_VECTOR, value);
        public IIntVectorValue CreateIntVectorValue(IList<long> value) => Of(DataType.eINT_VECTOR, value);
        public IUintVectorValue CreateUintVectorValue(IList<ulong> value) => Of(DataType.eUINT_VECTOR, value);
        public IBooleanVectorValue CreateBooleanVectorValue(IList<bool> value) => Of(DataType.eBOOLEAN_VECTOR, value);
        public IFloatMatrixValue CreateFloatMatrixValue(IList<IList<double>> value) =>
            Of(DataType.eFLOAT_MATRIX, value.SelectMany(row => row));

        static Container Of<T>(DataType type, IEnumerable<T> values) =>
            new Container(type, values.Select(value => Convert.ToDouble(value)).ToArray());
    }

    // As with a real server, `Value` shows only through the interface of the container's own type.
    class Container : IFloatValue, IIntValue, IUintValue, IBooleanValue, IFloatVectorValue, IIntVectorValue,
                      IUintVectorValue, IBooleanVectorValue, IFloatMatrixValue, ISignalValue {
        internal readonly double[] Elements;
        internal int Width;

        internal Container(DataType type, params double[] elements) { Type = type; Elements = elements; }
        public DataType Type { get; }
        IVectorValue ISignalValue.FcnValues => this;
        double IFloatValue.Value => As(DataType.eFLOAT)[0];
        long IIntValue.Value => (long)As(DataType.eINT)[0];
        ulong IUintValue.Value => (ulong)As(DataType.eUINT)[0];
        bool IBooleanValue.Value => As(DataType.eBOOLEAN)[0] != 0;
        IList<double> IFloatVectorValue.Value => As(DataType.eFLOAT_VECTOR).ToList();
        IList<long> IIntVectorValue.Value => As(DataType.eINT_VECTOR).Select(x => (long)x).ToList();
        IList<ulong> IUintVectorValue.Value => As(DataType.eUINT_VECTOR).Select(x => (ulong)x).ToList();
        IList<bool> IBooleanVectorValue.Value => As(DataType.eBOOLEAN_VECTOR).Select(x => x != 0).ToList();
        IList<IList<double>> IFloatMatrixValue.Value =>
            Enumerable.Range(0, As(DataType.eFLOAT_MATRIX).Length / Width)
                .Select(row => (IList<double>)new ArraySegment<double>(Elements, row * Width, Width)).ToList();

        double[] As(DataType type) => type == Type ? Elements : throw new InvalidCastException($"{Type} is no {type}");
    }

    // A request and its answer are a line each, with tabs between the fields.
    class Link : IDisposable {
        readonly TcpClient client;
        readonly StreamReader reader;

        internal Link(int port) {
            client = new TcpClient(AddressFamily.InterNetwork) { NoDelay = true };
            client.Connect(System.Net.IPAddress.Loopback, port);
            reader = new StreamReader(client.GetStream());
        }

        internal string[] Ask(params string[] request) {
            Thread.Sleep(10);
            lock (this) {
                byte[] line = System.Text.Encoding.UTF8.GetBytes(string.Join("\t", request) + "\n");
                client.GetStream().Write(line, 0, line.Length);
                string[] answer = (reader.ReadLine() ?? "error\tthe platform has gone").Split('\t');
                return answer[0] == "ok" ? answer.Skip(1).ToArray() : throw new TestbenchPortException(answer[1]);
            }
        }

        public void Dispose() => client.Close();

        internal static DataType TypeOf(string name) => (DataType)Enum.Parse(typeof(DataType), name);

        internal static double[] Decode(string text) {
            byte[] bytes = Convert.FromBase64String(text);
            var values = new double[bytes.Length / 8];
            Buffer.BlockCopy(bytes, 0, values, 0, bytes.Length);
            return values;
        }

        internal static string Encode(double[] values) {
            var bytes = new byte[8 * values.Length];
            Buffer.BlockCopy(values, 0, bytes, 0, bytes.Length);
            return Convert.ToBase64String(bytes);
        }
    }

    class Config : IMAPortConfig { internal int Port; }

    class TaskInfo : ITaskInfo {
        public string Name { get; set; }
        public double Period { get; set; }
    }

    class VariableInfo : IMAPortVariableInfo {
        public DataType DataType { get; set; }
        public bool Writeable { get; set; }
        public ulong XSize { get; set; }
        public ulong YSize { get; set; }
    }

    // Its properties ask nothing of the platform, which needs the interpreter's lock that pythonnet holds for them.
    class Port : IMAPort {
        Link link;
        int port;

        public MAPortState State { get; private set; } = MAPortState.eDISCONNECTED;
        public IList<string> VariableNames { get; private set; }
        public IList<ITaskInfo> TaskInfos { get; private set; }

        public IMAPortConfig LoadConfiguration(string filepath) =>
            new Config { Port = int.Parse(Regex.Match(File.ReadAllText(filepath), @"<Port>(\d+)").Groups[1].Value) };

        public void Configure(IMAPortConfig config, bool forceConfig) {
            link = new Link(port = ((Config)config).Port);
            string[] answer = link.Ask("configure", forceConfig.ToString());
            State = (MAPortState)Enum.Parse(typeof(MAPortState), answer[0]);
            double period = Link.Decode(answer[1])[0];
            TaskInfos = answer[2].Split(',')
                .Select(name => (ITaskInfo)new TaskInfo { Name = name, Period = period }).ToList();
            VariableNames = answer.Skip(3).ToList();
        }

        public IMAPortVariableInfo GetVariableInfo(string variableName) {
            string[] answer = link.Ask("info", variableName);
            return new VariableInfo {
                DataType = Link.TypeOf(answer[0]), Writeable = bool.Parse(answer[1]),
                XSize = ulong.Parse(answer[2]), YSize = ulong.Parse(answer[3])
            };
        }

        public IBaseValue Read(string variableName) {
            string[] answer = link.Ask("read", variableName);
            return new Container(Link.TypeOf(answer[0]), Link.Decode(answer[1])) { Width = int.Parse(answer[2]) };
        }

        public void Write(string variableName, IBaseValue value) =>
            link.Ask("write", variableName, value.Type.ToString(), Link.Encode(((Container)value).Elements));

        public ICapture CreateCapture(string taskName) => new Capture(new Link(port), taskName);
        public void Dispose() => link?.Dispose();
    }

    class Capture : ICapture {
        readonly Link link;
        readonly string task;

        internal Capture(Link link, string task) { this.link = link; this.task = task; }
        public IList<string> Variables { get; set; }
        public void Start(ICaptureResultWriter writer) => link.Ask(new[] { "start" }.Concat(Variables).ToArray());
        public void Stop() => link.Ask("stop");
        public void Dispose() => link.Dispose();

        public ICaptureResult Fetch(bool whenFinished) {
            if (whenFinished) throw new TestbenchPortException("this capture never finishes");
            string[] answer = link.Ask("fetch");
            return answer.Length == 0 ? null : new Result { Task = task, Variables = Variables, Fields = answer };
        }
    }

    class Result : ICaptureResult {
        internal string Task;
        internal IList<string> Variables;
        internal string[] Fields;

        public IList<string> SignalGroupNames => new List<string> { Task };

        public ISignalValue ExtractSignalValue(string signalGroupName, string variable) {
            if (signalGroupName != Task) throw new TestbenchPortException("no such signal group");
            int place = 2 * Variables.IndexOf(variable);
            return new Container(Link.TypeOf(Fields[place]), Link.Decode(Fields[place + 1]));
        }
    }
}
