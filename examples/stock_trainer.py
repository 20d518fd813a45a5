"""Train DANN with a stock Lightning Trainer on your own Dataset, then test, save and reload it."""

import lightning
import torch
from lightning.pytorch.loggers import CSVLogger
from torch.utils.data import DataLoader, Dataset

import geoshift


class Crops(Dataset):
    """Stands in for your data: fields whose rows run in one of three ways, seen through haze."""

    def __init__(self, haze, seed, size=192):
        generator = torch.Generator().manual_seed(seed)
        self.labels = torch.arange(size) % 3
        rows, columns = torch.meshgrid(torch.arange(32), torch.arange(32), indexing="ij")
        stripes = torch.stack([rows, columns, rows + columns])[self.labels, None]
        phases = 6.28 * torch.rand(size, 1, 1, 1, generator=generator)
        images = 0.4 + 0.2 * (stripes + phases).sin()
        images = images + 0.1 * torch.randn(size, 3, 32, 32, generator=generator)
        self.images = (1 - haze) * images + haze * torch.tensor([0.7, 0.8, 0.9])[:, None, None]

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        return self.images[index], self.labels[index]


lightning.seed_everything(0)
method = geoshift.create_method(
    "dann", kind="classification", num_classes=3, backbone="resnet18.a1_in1k"
)
# The DataModule discards the target's labels.
data = geoshift.DomainDataModule(
    source=Crops(0.0, seed=0), target=Crops(0.5, seed=1), batch_size=16
)
trainer = lightning.Trainer(max_epochs=4, devices=1, logger=CSVLogger("logs"), log_every_n_steps=4)
trainer.fit(method, data)

test_loader = DataLoader(Crops(0.5, seed=2), batch_size=64)
trainer.test(method, test_loader)

reloaded = type(method).load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
probabilities = torch.cat(trainer.predict(reloaded, test_loader))
accuracy = (probabilities.argmax(1) == test_loader.dataset.labels).float().mean()
print(f"Accuracy of the reloaded checkpoint: {accuracy:.3f}")
