"""Generate synthetic files in the directory layouts of the datasets in the `full` suite.

Names are spelled as in each dataset's distribution. None is copied from the task files.
"""

import json
import zipfile
from itertools import product

import h5py
import numpy as np
from dense_tasks import save_raster
from PIL import Image
from rasterio.transform import from_origin
from rasterio.warp import transform
from scipy.io import savemat

IMAGE_SIZE = 32
rng = np.random.RandomState(0)

AID = """Airport BareLand BaseballField Beach DenseResidential Forest Parking Port River
SparseResidential StorageTanks Viaduct Desert Mountain Stadium"""
RESISC45 = """airplane airport baseball_diamond beach chaparral church dense_residential forest
freeway golf_course harbor intersection medium_residential mobile_home_park overpass parking_lot
river runway sparse_residential storage_tank tennis_court cloud island sea_ice"""
UC_MERCED = """agricultural airplane baseballdiamond beach buildings chaparral denseresidential
forest freeway golfcourse harbor intersection mediumresidential mobilehomepark overpass parkinglot
river runway sparseresidential storagetanks tenniscourt"""
PATTERNNET = """airplane beach cemetery dense_residential forest harbor overpass parking_lot river
sparse_residential storage_tank oil_well solar_panel swimming_pool"""
EUROSAT = """AnnualCrop Forest HerbaceousVegetation Highway Industrial Pasture PermanentCrop
Residential River SeaLake"""
OFFICE = """back_pack bike bike_helmet bookcase bottle calculator desk_chair desk_lamp
desktop_computer file_cabinet headphones keyboard laptop_computer letter_tray mobile_phone monitor
mouse mug paper_notebook pen phone printer projector punchers ring_binder ruler scissors speaker
stapler tape_dispenser trash_can"""
OSCD = {
    "Train": """abudhabi aguasclaras beihai beirut bercy bordeaux cupertino hongkong mumbai nantes
    paris pisa rennes saclay_e""",
    "Test": "brasilia chongqing dubai lasvegas milano montpellier norcia rio saclay_w valencia",
}


def generate_noise(bands=3, size=IMAGE_SIZE, max_value=255, dtype=np.uint8):
    return rng.uniform(1, max_value, (size, size, bands)).astype(dtype).squeeze()


def generate_striped_mask(values, size=IMAGE_SIZE):
    """Return a mask with one vertical stripe for each of `values`."""
    return np.array(values, np.uint8)[np.arange(size) * len(values) // size][None].repeat(size, 0)


def write_lines(file, lines):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{line}\n" for line in lines))


def _write_chips(directory, classes, name, generate_image=generate_noise, count=12):
    names = []
    for label, index in product(classes.split(), range(count)):
        names.append(
            save_raster(directory / label / name.format(label, index), generate_image()).name
        )
    return names


def _write_split_lists(directory, pattern, names):
    for part, split in enumerate(["train", "val", "test"]):
        write_lines(directory / pattern.format(split), names[part::3])


def write_aid(root):
    _write_chips(root / "aid/AID", AID, "{}_{}.jpg")


def write_resisc45(root):
    names = _write_chips(root / "resisc45/NWPU-RESISC45", RESISC45, "{}_{:03}.jpg")
    _write_split_lists(root / "resisc45", "resisc45-{}.txt", names)


def write_ucmerced(root):
    names = _write_chips(root / "ucmerced/UCMerced_LandUse/Images", UC_MERCED, "{}{:02}.tif")
    _write_split_lists(root / "ucmerced", "uc_merced-{}.txt", names)


def write_patternnet(root):
    _write_chips(root / "patternnet/PatternNet/images", PATTERNNET, "{}{:03}.jpg")


def write_eurosat(root):
    directory = root / "eurosat/ds/images/remote_sensing/otherDatasets/sentinel_2/tif"
    names = _write_chips(
        directory, EUROSAT, "{}_{}.tif", lambda: generate_noise(13, 16, 3000, np.uint16), 27
    )
    _write_split_lists(
        root / "eurosat", "eurosat-spatial-{}.txt", [name.replace(".tif", ".jpg") for name in names]
    )


def write_office(root):
    for camera in "amazon", "dslr", "webcam":
        _write_chips(root / "office-31" / camera / "images", OFFICE, "frame_{1:04}.jpg")


def write_mstar(root):
    targets = "MSTAR_PUBLIC_TARGETS_CHIPS_T72_BMP2_BTR70_SLICY/TARGETS"
    for angle, disc, part in (17, 2, "TRAIN"), (15, 1, "TEST"):
        mixed = f"MSTAR_PUBLIC_MIXED_TARGETS_CD{disc}/{angle}_DEG"
        mixed_classes = "2S1", "BRDM_2", "D7", "SLICY", "T62", "ZIL131", "ZSU_23_4"
        serials = "BMP2/SN_9563", "BMP2/SN_9566", "BTR70/SN_C71", "T72/SN_132"
        image_sizes = {f"{mixed}/COL2/SCENE1/{name}": 158 for name in mixed_classes}
        image_sizes[f"{mixed}/COL1/SCENE1/BTR_60"] = 128
        image_sizes |= {f"{targets}/{part}/{angle}_DEG/{name}": 128 for name in serials}
        for (name, size), index in product(image_sizes.items(), range(12)):
            header = (
                "\n[PhoenixHeaderVer01.04]\nPhoenixHeaderLength= 00256\nnative_header_length= 0\n"
                f"NumberOfColumns= {size}\nNumberOfRows= {size}\n[EndofPhoenixHeader]\n"
            )
            file = root / "mstar" / name / f"HB{3333 + index:05}.015"
            file.parent.mkdir(parents=True, exist_ok=True)
            values = rng.rand(2, size, size).astype(">f4")
            file.write_bytes(header.rjust(256).encode() + values.tobytes())


def write_so2sat(root):
    (root / "so2sat").mkdir()
    training_cities = ["amsterdam", "beijing", "berlin", "cairo", "lima", "paris"]
    held_out_cities = ["guangzhou", "jakarta", "moscow", "mumbai", "munich", "nairobi"]
    for split, cities in (
        ("training", training_cities),
        ("validation", held_out_cities),
        ("testing", held_out_cities),
    ):
        count = 17 * len(cities)
        with h5py.File(root / f"so2sat/{split}.h5", "w") as file:
            file["sen1"], file["sen2"] = rng.randn(count, 32, 32, 8), rng.rand(count, 32, 32, 10)
            file["label"] = np.eye(17)[np.arange(count) % 17]
        with h5py.File(root / f"so2sat/{split}_geo.h5", "w") as file:
            file["city"] = np.repeat([city.encode() for city in cities], 17)


def _write_cube(
    directory, cube, labels, bands, classes, keys=("ori_data", "map"), hdf5=False, gap=3
):
    """Write a cube and a label map with eight fields per class, separated by unlabeled pixels."""
    fields = np.arange(1, classes + 1)[None].repeat(8, 0)
    field = np.pad(np.ones((4, 4), int), gap)
    mask = np.kron(fields, field).astype(np.uint8)
    arrays = rng.randint(0, 8000, (*mask.shape, bands)).astype(np.int16), mask
    directory.mkdir(exist_ok=True)
    for name, key, array in zip((cube, labels), keys, arrays, strict=True):
        if name.endswith(".npy"):
            np.save(directory / name, array)
            continue
        if not hdf5:
            savemat(directory / name, {key: array})
            continue
        with h5py.File(directory / name, "w", userblock_size=512) as file:  # MAT v7.3
            file[key] = array.T.astype(float)
            file[key].attrs["MATLAB_class"] = np.bytes_("double")
        with (directory / name).open("r+b") as stream:
            stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def write_pavia(root):
    for scene in "paviaU", "paviaC":
        _write_cube(root / "pavia", f"{scene}.mat", f"{scene}_7gt.mat", 102, 7)


def write_houston(root):
    for scene in "Houston13", "Houston18":
        _write_cube(root / "houston", f"{scene}.mat", f"{scene}_7gt.mat", 48, 7, hdf5=True)


def write_pavia_original(root):
    _write_cube(
        root / "pavia-original", "PaviaU.mat", "PaviaU_gt.mat", 103, 9, ("paviaU", "paviaU_gt")
    )
    _write_cube(root / "pavia-original", "Pavia.mat", "Pavia_gt.mat", 102, 9, ("pavia", "pavia_gt"))


def write_houston_whole(root):
    """Use wider gaps, so that each field lies within one block of the split."""
    _write_cube(root / "houston", "Houston13.mat", "Houston13_7gt.mat", 48, 7, hdf5=True, gap=6)
    _write_cube(root / "houston", "Houston18_OS.npy", "Houston18_OS_gt.npy", 48, 19, gap=6)


def write_yancheng(root):
    for cube, labels in ("ZY_YC_data147", "ZY_YC_gt7"), ("GF_YC_data", "GF_YC_gt"):
        _write_cube(
            root / "yancheng", f"{cube}.mat", f"{labels}.mat", 147, 7, ("Data", "DataClass")
        )


def write_hyrank(root):
    for scene in "Dioni", "Loukia":
        _write_cube(root / "hyrank", f"{scene}.mat", f"{scene}_gt_out68.mat", 176, 12)


def write_salinas(root):
    keys = "salinas_corrected", "salinas_gt"
    _write_cube(root / "salinas", "Salinas_corrected.mat", "Salinas_gt.mat", 204, 16, keys)


def write_botswana(root):
    keys = "Botswana", "Botswana_gt"
    _write_cube(root / "botswana", "Botswana.mat", "Botswana_gt.mat", 145, 14, keys)


def write_ksc(root):
    _write_cube(root / "kennedy-space-center", "KSC.mat", "KSC_gt.mat", 176, 13, ("KSC", "KSC_gt"))


def write_isprs(root):
    from torchgeo.datasets import Potsdam2D, Vaihingen2D

    for tile in [*Potsdam2D.splits["train"], *Potsdam2D.splits["test"]]:
        save_raster(root / f"potsdam/4_Ortho_RGBIR/{tile}_RGBIR.tif", generate_noise(4, 60))
        write_lines(
            root / f"potsdam/4_Ortho_RGBIR/{tile}_RGBIR.tfw", [0.05, 0, 0, -0.05, 366000, 5807000]
        )
        save_raster(
            root / f"potsdam/{tile}_label.tif", generate_striped_mask(Potsdam2D.colormap, 60)
        )
    for area in [*Vaihingen2D.splits["train"], *Vaihingen2D.splits["test"]]:
        save_raster(root / "vaihingen/top" / area, generate_noise())
        save_raster(root / "vaihingen" / area, generate_striped_mask(Vaihingen2D.colormap))
        save_raster(
            root / "vaihingen/gts_for_participants" / area,
            generate_striped_mask(Vaihingen2D.colormap),
        )


def write_loveda(root):
    for split, scene, index in product(["Train", "Val"], ["Urban", "Rural"], range(6)):
        save_raster(root / f"loveda/{split}/{scene}/images_png/{index}.png", generate_noise())
        save_raster(
            root / f"loveda/{split}/{scene}/masks_png/{index}.png", generate_striped_mask(range(8))
        )


def write_roads(root):
    for split, index in product(["train", "valid", "test"], range(3)):
        name, image = f"{10078660 + 150 * index}_15", generate_noise()
        image[:8] = 255
        save_raster(root / f"massachusetts-roads/{split}/sat/{name}.tiff", image)
        save_raster(
            root / f"massachusetts-roads/{split}/map/{name}.tif", generate_striped_mask([0, 255])
        )
    for index in range(8):
        save_raster(root / f"deepglobe-roads/train/{104 + index}_sat.jpg", generate_noise(size=64))
        gray_mask = generate_striped_mask([[0] * 3, [3] * 3, [250] * 3, [255] * 3], 64)
        save_raster(root / f"deepglobe-roads/train/{104 + index}_mask.png", gray_mask)
        save_raster(root / f"deepglobe-roads/valid/{904 + index}_sat.jpg", generate_noise(size=64))
        for split in "train", "val":
            save_raster(
                root / f"CHN6-CUG/{split}/images/am{index}_sat.jpg", generate_noise(size=64)
            )
            save_raster(
                root / f"CHN6-CUG/{split}/gt/am{index}_mask.png",
                generate_striped_mask([0, 255], 64),
            )


def write_spacenet(root):
    directory = root / "spacenet/SN6_buildings/train/train/AOI_11_Rotterdam"
    for index in range(8):
        x, y = 590_100 + 2500 * index, 5_750_100
        name = f"SN6_Train_AOI_11_Rotterdam_{{}}_20190804111224_20190804111453_tile_{index}"
        georeference = {"crs": "EPSG:32631", "transform": from_origin(x, y, 0.5, 0.5)}
        for sensor, image in (
            ("PS-RGB", generate_noise()),
            ("SAR-Intensity", generate_noise(4, IMAGE_SIZE, 90, "f4")),
        ):
            image[-6:] = 0
            save_raster(directory / sensor / f"{name.format(sensor)}.tif", image, **georeference)
        ring = [[x + dx, y - dy] for dx, dy in [(2, 2), (9, 2), (9, 9), (2, 9), (2, 2)]]
        crs = {"crs": {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32631"}}}
        if index % 2:  # in degrees, as the GeoJSON standard specifies
            degrees = transform("EPSG:32631", "EPSG:4326", *np.transpose(ring))
            ring, crs = np.transpose(degrees).tolist(), {}
        shape = {"type": "Polygon", "coordinates": [ring]}
        features = [{"type": "Feature", "properties": {}, "geometry": shape}]
        content = json.dumps({"type": "FeatureCollection", **crs, "features": features})
        write_lines(directory / f"geojson_buildings/{name.format('Buildings')}.geojson", [content])


def _list_box_origins(count):
    return [(12 * (index % 5) + 1, 12 * (index // 5) + 1) for index in range(count)]


def write_dota(root):
    from torchgeo.datasets import DOTA

    rows = ["image_path,annotation_path,split,version"]
    for split, index in product(["train", "val"], range(6)):
        image = f"{split}/images/P{index:04}.png"
        labels = f"{split}/annotations/version1.0/P{index:04}.txt"
        rows.append(f"{image},{labels},{split},1.0")
        save_raster(root / "dota" / image, generate_noise(size=64))
        lines = [
            f"{x + 5} {y} {x + 10} {y + 5} {x + 5} {y + 10} {x} {y + 5} {name} 0"
            for name, (x, y) in zip(DOTA.classes[:15], _list_box_origins(15), strict=True)
        ]
        out_of_bounds_box = "55 55 66 55 66 66 55 66 ship 1"
        write_lines(
            root / "dota" / labels,
            ["imagesource:GoogleEarth", "gsd:0.146", *lines, out_of_bounds_box],
        )
    write_lines(root / "dota/samples.csv", rows)


def write_dior(root):
    from torchgeo.datasets import DIOR

    rows = ["image_path,label_path,split"]
    for index in range(12):
        image, labels = f"Images/trainval/{index:05}.jpg", f"Annotations/trainval/{index:05}.xml"
        rows.append(f"{image},{labels},{['train', 'val'][index % 2]}")
        save_raster(root / "dior" / image, generate_noise(size=64))
        objects = [
            f"<object><name>{name}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin>"
            f"<xmax>{x + 10}</xmax><ymax>{y + 10}</ymax></bndbox></object>"
            for name, (x, y) in zip(DIOR.classes, _list_box_origins(20), strict=True)
        ]
        header = f"<annotation><filename>{index:05}.jpg</filename>"
        write_lines(root / "dior" / labels, [header, *objects, "</annotation>"])
    write_lines(root / "dior/sample_df.csv", rows)


def _write_coco(file, names, first_id=0):
    images = [
        {"id": image_id, "file_name": name, "width": IMAGE_SIZE, "height": IMAGE_SIZE}
        for image_id, name in enumerate(names, first_id)
    ]
    box = {"category_id": 0, "bbox": [4, 6, 12, 9], "area": 108, "iscrowd": 0}
    box["segmentation"] = [[4, 6, 16, 6, 16, 15, 4, 15]]
    annotations = [{"id": image["id"], "image_id": image["id"], **box} for image in images]
    categories = [{"id": 0, "name": "ship"}]
    content = {"images": images, "annotations": annotations, "categories": categories}
    write_lines(file, [json.dumps(content)])


def write_vhr10(root):
    directory = root / "vhr10/NWPU VHR-10 dataset"
    names = [f"{index:03}" for index in range(1, 31)]
    for index, name in enumerate(names):
        save_raster(directory / f"positive image set/{name}.jpg", generate_noise())
        save_raster(directory / f"negative image set/{name}.jpg", generate_noise())
        ships = ["(  4,  6),( 16, 15),2 "] if index % 5 > 0 else []
        write_lines(directory / f"ground truth/{name}.txt", ["(18,18),(30,30),1 ", *ships, ""])
    _write_coco(directory / "annotations.json", [f"{name}.jpg" for name in names])
    zipfile.ZipFile(root / "vhr10/NWPU VHR-10 dataset.zip", "w").close()


def write_ssdd(root):
    directory = root / "Official-SSDD-OPEN/BBox_SSDD/coco_style"
    for split, first_number in ("train", 2), ("test", 1), ("test_inshore", 1):
        names = [f"{first_number + 10 * index:06}.jpg" for index in range(12)]
        for name in names:
            save_raster(directory / "images" / split / name, generate_noise())
        _write_coco(directory / f"annotations/{split}.json", names)


def write_levir(root):
    for split, index in product(["train", "val", "test"], range(1, 4)):
        for part, image in (
            ("A", generate_noise()),
            ("B", generate_noise()),
            ("label", generate_striped_mask([0, 255])),
        ):
            save_raster(root / f"levir-cd/{part}/{split}_{index}.png", image)


def write_whu(root):
    directory = root / "Building change detection dataset_add/1. The two-period image data"
    for split in "train", "test":  # one scene per split, long enough for several blocks
        for year in 2012, 2016:
            image = rng.randint(0, 255, (20, 10240, 3), np.uint8)
            save_raster(directory / f"{year}/whole_image/{split}/image/{year}_{split}.tif", image)
        mask = np.tile(generate_striped_mask([0, 255], 20), 512)
        save_raster(directory / f"change_label/{split}/change_label.tif", mask)


def write_oscd(root):
    prefix = "oscd/Onera Satellite Change Detection dataset - "
    bands = [*(f"B{index:02}" for index in range(1, 13)), "B8A"]
    for split, cities in OSCD.items():
        for city in cities.split():
            images = root / f"{prefix}Images/{city}"
            labels = root / f"{prefix}{split} Labels/{city}"
            write_lines(images / "dates.txt", ["date_1: 20161130", "date_2: 20170829"])
            for date, band in product((1, 2), bands):
                (images / f"imgs_{date}_rect").mkdir(exist_ok=True)
                pixels = Image.fromarray(generate_noise(1, 16, 4000, np.uint16))
                pixels.save(images / f"imgs_{date}_rect/{band}.tif")
            save_raster(labels / "cm/cm.png", generate_striped_mask([0, 255], 16))
            save_raster(labels / f"cm/{city}-cm.tif", generate_striped_mask([1, 2], 16))


def write_rice(root):
    for index, (name, parts) in product(
        range(0, 120, 10), [("RICE1", ["cloud", "label"]), ("RICE2", ["cloud", "label", "mask"])]
    ):
        for part in parts:
            save_raster(root / f"RICE_DATASET/{name}/{part}/{index}.png", generate_noise())


def write_sen12ms_cr(root):
    seasons, sensors = ["ROIs1868_summer", "ROIs2017_winter"], ["s2", "s2_cloudy"]
    for season, sensor, scene, patch in product(seasons, sensors, range(1, 6), (30, 100)):
        name = f"{season}_{sensor}/{sensor}_{scene}/{season}_{sensor}_{scene}_p{patch}.tif"
        save_raster(root / "sen12ms-cr" / name, generate_noise(13, IMAGE_SIZE, 9000, np.uint16))


WRITERS = {
    "scenes": [write_aid, write_resisc45, write_ucmerced, write_patternnet],
    "nwpu-ucmerced": [write_resisc45, write_ucmerced],
    "eurosat-rgb": [write_eurosat],
    "eurosat-multispectral": [write_eurosat],
    "mstar": [write_mstar],
    "office-31": [write_office],
    "so2sat-sentinel-1": [write_so2sat],
    "so2sat-sentinel-2": [write_so2sat],
    "pavia": [write_pavia],
    "houston": [write_houston],
    "hyrank": [write_hyrank],
    "pavia-open": [write_pavia_original],
    "houston-open": [write_houston_whole],
    "hyrank-open": [write_hyrank],
    "yancheng-open": [write_yancheng],
    "so2sat-cities": [write_so2sat],
    "salinas": [write_salinas],
    "botswana": [write_botswana],
    "kennedy-space-center": [write_ksc],
    "potsdam-rgb-vaihingen": [write_isprs],
    "potsdam-irrg-vaihingen": [write_isprs],
    "loveda": [write_loveda],
    "roads": [write_roads],
    "spacenet-6": [write_spacenet],
    "dota-dior": [write_dota, write_dior],
    "ships": [write_vhr10, write_ssdd],
    "levir-whu": [write_levir, write_whu],
    "oscd": [write_oscd],
    "rice": [write_rice],
    "sen12ms-cr": [write_sen12ms_cr],
}
for variant in "open", "partial", "multi", "multi-target", "generalization":
    WRITERS[f"scenes-{variant}"] = WRITERS["scenes"]


def write_dataset(task_name, data_root):
    """Generate the files of the task `task_name` under `data_root`, and return `data_root`."""
    (data_root / "full").mkdir(parents=True, exist_ok=True)
    for writer in WRITERS[task_name]:
        rng.seed(list(writer.__name__.removeprefix("write_").encode()))
        writer(data_root / "full")
    return data_root
