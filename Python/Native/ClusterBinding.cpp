#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "Python/Native/Rows.h"
#include "kiln/detail/Cluster.h"

namespace kiln::python {
namespace {

using namespace kiln::detail;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

Owned<ArrowArrayStream> streamOf(nb::handle rows) {
  return fromCapsule<ArrowArrayStream>(rows.attr("__arrow_c_stream__")());
}

/// The bytes of some Python objects, for as long as this lives. It must go with the GIL held.
class Borrowed {
 public:
  ParcelViews viewsOf(nb::handle parcels) {
    ParcelViews views;
    for (const nb::handle parcel : parcels) {
      auto buffer = std::make_unique<Py_buffer>();
      if (PyObject_GetBuffer(parcel.ptr(), buffer.get(), PyBUF_SIMPLE) != 0)
        throw nb::python_error();
      views.emplace_back(static_cast<const char*>(buffer->buf), buffer->len);
      buffers_.emplace_back(buffer.release(), [](Py_buffer* held) {
        PyBuffer_Release(held);
        delete held;
      });
    }
    return views;
  }

 private:
  std::vector<std::shared_ptr<Py_buffer>> buffers_;
};

/// A memoryview that owns the parcel.
nb::object toPython(std::string parcel) {
  auto* owned = new std::string(std::move(parcel));
  const nb::capsule owner(owned,
                          [](void* held) noexcept { delete static_cast<std::string*>(held); });
  return nb::ndarray<nb::memview, const uint8_t, nb::ndim<1>>(owned->data(), {owned->size()}, owner)
      .cast();
}

void bindFiles(nb::module_& module) {
  nb::class_<ClusterScan>(module, "ClusterScan")
      .def(nb::init<std::vector<std::string>, decltype(ClusterScan::columns), std::string, bool>())
      .def_ro("files", &ClusterScan::files)
      .def_ro("columns", &ClusterScan::columns)
      .def_ro("options", &ClusterScan::options)
      .def_ro("union_by_name", &ClusterScan::unionByName);
  nb::class_<ClusterFiles>(module, "ClusterFiles")
      .def(nb::init<std::variant<std::string, std::vector<std::string>>>(), Unlocked())
      .def("scan", &ClusterFiles::scan)
      .def("group_rows", &ClusterFiles::groupRows)
      .def("group_bounds", &ClusterFiles::groupBounds)
      .def("files_are_unchanged", &ClusterFiles::filesAreUnchanged, Unlocked())
      .def("files_are_current", &ClusterFiles::filesAreCurrent, Unlocked())
      .def("is_current", &ClusterFiles::isCurrent, Unlocked());
}

void bindPlanner(nb::module_& module) {
  module.def("parameter_key", [](const SqlParameter& parameter) {
    return std::tuple(parameter.text, parameter.type, parameter.name);
  });
  nb::class_<ClusterLayout>(module, "ClusterLayout")
      .def(nb::init<uint64_t, std::map<std::string, std::vector<std::string>>, std::string,
                    std::vector<int64_t>>());
  nb::class_<ClusterStage::Input>(module, "ClusterInput")
      .def_ro("kind", &ClusterStage::Input::kind)
      .def_ro("table", &ClusterStage::Input::table)
      .def_ro("columns", &ClusterStage::Input::columns)
      .def_ro("stage", &ClusterStage::Input::stage);
  nb::class_<ClusterStage>(module, "ClusterStage")
      .def_ro("plan_json", &ClusterStage::planJson)
      .def_ro("inputs", &ClusterStage::inputs)
      .def_ro("everywhere", &ClusterStage::everywhere)
      .def_ro("delivery", &ClusterStage::delivery)
      .def_ro("estimated_rows", &ClusterStage::estimatedRows);
  nb::class_<ClusterPlan>(module, "ClusterPlan")
      .def_ro("stages", &ClusterPlan::stages)
      .def_ro("description", &ClusterPlan::description)
      .def_ro("reusable", &ClusterPlan::reusable)
      .def("finish", [](const ClusterPlan& self, nb::handle rows) {
        Borrowed borrowed;
        const ParcelViews parcels = borrowed.viewsOf(rows);
        return Rows([&] {
          const nb::gil_scoped_release unlocked;
          return ClusterPlanner::finish(self, parcels);
        }());
      });
  nb::class_<ClusterPlanner>(module, "ClusterPlanner")
      .def(nb::init<>(), Unlocked())
      .def("set_table",
           [](ClusterPlanner& self, const std::string& name, nb::handle noRows) {
             Owned<ArrowArrayStream> stream = streamOf(noRows);
             const nb::gil_scoped_release unlocked;
             return self.setTable(name, std::move(stream));
           })
      .def("set_files", &ClusterPlanner::setFiles, Unlocked())
      .def("drop_table", &ClusterPlanner::dropTable, Unlocked())
      .def("columns_read", &ClusterPlanner::columnsRead, Unlocked())
      .def("plan", &ClusterPlanner::plan, Unlocked())
      .def_static("bounds", ClusterPlanner::bounds);
}

ClusterProgram prepare(ClusterWorker& self, const std::string& planJson, const nb::list& tables,
                       const std::stop_source& stop) {
  Borrowed borrowed;
  std::vector<ClusterWorker::Input> inputs;
  for (const nb::handle table : tables) {
    if (nb::isinstance<ClusterTable>(table)) {
      inputs.emplace_back(nb::cast<ClusterTable>(table));
    } else {
      inputs.emplace_back(borrowed.viewsOf(table));
    }
  }
  const nb::gil_scoped_release unlocked;
  return self.prepare(planJson, inputs, stop.get_token());
}

nb::tuple run(const ClusterProgram& self, size_t shuffleTo, const std::stop_source& stop) {
  std::vector<Parcels> sent;
  std::vector<std::string> delegated;
  {
    const nb::gil_scoped_release unlocked;
    std::tie(sent, delegated) = self.run(shuffleTo, stop.get_token());
  }
  nb::list lists;
  for (Parcels& parcels : sent) {
    nb::list views;
    for (std::string& parcel : parcels) views.append(toPython(std::move(parcel)));
    lists.append(views);
  }
  return nb::make_tuple(lists, delegated);
}

void bindWorker(nb::module_& module) {
  nb::class_<std::stop_source>(module, "ClusterStop")
      .def(nb::init<>())
      .def("request", [](std::stop_source& self) { self.request_stop(); }, Unlocked());
  nb::class_<ClusterTable>(module, "ClusterTable")
      .def(nb::init<std::string, uint64_t>())
      .def("summarize", &ClusterTable::summarize, Unlocked())
      .def("rows_below", &ClusterTable::rowsBelow);
  nb::class_<ClusterProgram>(module, "ClusterProgram").def("run", run);
  nb::class_<ClusterWorker>(module, "ClusterWorker")
      .def(
          "__init__",
          [](ClusterWorker* self, std::string target, unsigned threads, uint64_t memoryLimitBytes,
             uint64_t hostLimitBytes) {
            new (self)
                ClusterWorker({std::move(target), threads, memoryLimitBytes}, hostLimitBytes);
          },
          Unlocked())
      .def("device_name", &ClusterWorker::deviceName)
      .def("is_gpu", &ClusterWorker::isGpu)
      .def_static("release_spilled_pages", ClusterWorker::releaseSpilledPages, Unlocked())
      .def("load",
           [](ClusterWorker& self, ClusterTable& table, const std::set<std::string>& columns,
              nb::handle rows, const std::stop_source& stop) {
             Owned<ArrowArrayStream> stream = streamOf(rows);
             const nb::gil_scoped_release unlocked;
             self.load(table, columns, std::move(stream), stop.get_token());
           })
      .def(
          "read",
          [](ClusterWorker& self, ClusterTable& table, const std::set<std::string>& columns,
             const ClusterScan& scan, uint64_t skipped, const std::stop_source& stop) {
            self.read(table, columns, scan, skipped, stop.get_token());
          },
          Unlocked())
      .def("prepare", prepare);
}

}  // namespace

void bindCluster(nb::module_& module) {
  bindFiles(module);
  bindPlanner(module);
  bindWorker(module);
}

}  // namespace kiln::python
