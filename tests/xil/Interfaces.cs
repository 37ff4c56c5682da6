// The part of ASAM XIL's interfaces that the driver uses, with the names that public client code has for them.
using System;
using System.Collections.Generic;
using ASAM.XIL.Interfaces.Testbench.Common.Capturing;
using ASAM.XIL.Interfaces.Testbench.Common.ValueContainer;
using ASAM.XIL.Interfaces.Testbench.Common.ValueContainer.Enum;
using ASAM.XIL.Interfaces.Testbench.MAPort;

[assembly: System.Reflection.AssemblyVersion("2.2.0.0")]

namespace ASAM.XIL.Interfaces.Testbench.Common.ValueContainer.Enum {
    public enum DataType {
        eFLOAT, eFLOAT_VECTOR, eFLOAT_MATRIX, eINT, eINT_VECTOR, eINT_MATRIX, eUINT, eUINT_VECTOR, eUINT_MATRIX,
        eBOOLEAN, eBOOLEAN_VECTOR, eBOOLEAN_MATRIX, eSTRING
    }
}

namespace ASAM.XIL.Interfaces.Testbench.Common.ValueContainer {
    public interface IBaseValue { DataType Type { get; } }
    public interface IFloatValue : IBaseValue { double Value { get; } }
    public interface IIntValue : IBaseValue { long Value { get; } }
    public interface IUintValue : IBaseValue { ulong Value { get; } }
    public interface IBooleanValue : IBaseValue { bool Value { get; } }
    public interface IVectorValue : IBaseValue { }
    public interface IFloatVectorValue : IVectorValue { IList<double> Value { get; } }
    public interface IIntVectorValue : IVectorValue { IList<long> Value { get; } }
    public interface IUintVectorValue : IVectorValue { IList<ulong> Value { get; } }
    public interface IBooleanVectorValue : IVectorValue { IList<bool> Value { get; } }
    public interface IFloatMatrixValue : IBaseValue { IList<IList<double>> Value { get; } }
    public interface ISignalValue { IVectorValue FcnValues { get; } }

    public interface IValueFactory {
        IFloatValue CreateFloatValue(double value);
        IIntValue CreateIntValue(long value);
        IUintValue CreateUintValue(ulong value);
        IBooleanValue CreateBooleanValue(bool value);
        IFloatVectorValue CreateFloatVectorValue(IList<double> value);
        IIntVectorValue CreateIntVectorValue(IList<long> value);
        IUintVectorValue CreateUintVectorValue(IList<ulong> value);
        IBooleanVectorValue CreateBooleanVectorValue(IList<bool> value);
        IFloatMatrixValue CreateFloatMatrixValue(IList<IList<double>> value);
    }
}

namespace ASAM.XIL.Interfaces.Testbench.Common.Error {
    public class TestbenchPortException : Exception {
        public TestbenchPortException(string description) { VendorCodeDescription = description; }
        public string VendorCodeDescription { get; }
    }
}

namespace ASAM.XIL.Interfaces.Testbench.Common.Capturing {
    public interface ICaptureResultWriter { }
    public interface ICapturingFactory { ICaptureResultWriter CreateCaptureResultMemoryWriter(); }

    public interface ICaptureResult {
        IList<string> SignalGroupNames { get; }
        ISignalValue ExtractSignalValue(string signalGroupName, string variable);
    }

    public interface ICapture : IDisposable {
        IList<string> Variables { get; set; }
        void Start(ICaptureResultWriter writer);
        ICaptureResult Fetch(bool whenFinished);
        void Stop();
    }
}

namespace ASAM.XIL.Interfaces.Testbench.MAPort {
    public enum MAPortState { eSIMULATION_STOPPED, eSIMULATION_RUNNING, eDISCONNECTED }
    public interface IMAPortConfig { }
    public interface IMAPortFactory { IMAPort CreateMAPort(string name); }
    public interface ITaskInfo { string Name { get; } double Period { get; } }

    public interface IMAPortVariableInfo {
        DataType DataType { get; }
        bool Writeable { get; }
        ulong XSize { get; }
        ulong YSize { get; }
    }

    public interface IMAPort : IDisposable {
        MAPortState State { get; }
        IList<string> VariableNames { get; }
        IList<ITaskInfo> TaskInfos { get; }
        IMAPortConfig LoadConfiguration(string filepath);
        void Configure(IMAPortConfig config, bool forceConfig);
        IMAPortVariableInfo GetVariableInfo(string variableName);
        IBaseValue Read(string variableName);
        void Write(string variableName, IBaseValue value);
        ICapture CreateCapture(string taskName);
    }
}

namespace ASAM.XIL.Interfaces.Testbench {
    public interface ITestbench {
        IMAPortFactory MAPortFactory { get; }
        IValueFactory ValueFactory { get; }
        ICapturingFactory CapturingFactory { get; }
    }
}
